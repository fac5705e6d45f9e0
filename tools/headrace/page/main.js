// Joins the drawing and the panels.

function start({ model, report }) {
  const graph = makeGraph(report);
  const panels = new Panels(graph, goTo);
  const fill = (id, content) => byId(id).replaceChildren(...element("div", "", content).childNodes);
  const search = byId("search");

  function select(step) {
    viewer.selected = step;
    viewer.redraw();
    byId("details").hidden = !step;
    fill("details", step && panels.details(step, () => select(null)));
    byId("details").scrollTop = 0;
  }

  function goTo(step) {
    select(step);
    viewer.reveal(step);
  }

  const tabs = panels.tabs().map(([name, count, content]) => {
    const choose = () => {
      search.value = "";
      chosenTab = tab;
      showListing();
    };
    const tab = button("", choose, name, count && element("span", "cost", formatCount(count)));
    return Object.assign(tab, { role: "tab", content });
  });
  let chosenTab = tabs[0];

  /** What the search finds, or else the chosen tab. */
  function showListing() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const isSearch = words.length > 0;
    const found = graph.steps.filter((step) => words.every((word) => step.words.includes(word)));
    viewer.matches = isSearch ? new Set(found) : null;
    viewer.redraw();
    for (const tab of tabs) tab.ariaSelected = !isSearch && tab === chosenTab;
    fill("listing", isSearch ? panels.found(found, words) : chosenTab.content());
    byId("listing").scrollTop = 0;
  }

  function goToNextMatch() {
    const found = [...(viewer.matches ?? [])];
    if (found.length > 0) goTo(found[(found.indexOf(viewer.selected) + 1) % found.length]);
  }

  document.title = `${printable(model)} · Headrace`;
  fill("model", tailOf(model, 60));
  const threads = report.profile && counted(report.profile.threads, "thread");
  fill("target", joined(report.signature, report.cpu, threads));
  fill("figures", panels.figures());
  fill("tabs", tabs);
  fill("heat", graph.isTimed ? "Colour by time" : "Colour by arithmetic");
  const viewer = new Viewer(graph, select);
  showListing();

  const tools = {
    "zoom-in": () => viewer.zoomBy(1.4),
    "zoom-out": () => viewer.zoomBy(1 / 1.4),
    fit: () => viewer.fit(),
    expand: () => viewer.setAllOpen(true),
    collapse: () => viewer.setAllOpen(false),
    heat: () => {
      byId("heat").ariaPressed = viewer.showsHeat = !viewer.showsHeat;
      viewer.redraw();
    },
  };
  for (const [id, action] of Object.entries(tools)) byId(id).addEventListener("click", action);
  search.addEventListener("input", showListing);
  search.addEventListener("keydown", (event) => event.key === "Enter" && goToNextMatch());
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") select(null);
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.select();
  });
  return viewer;
}

const viewer = start(JSON.parse(byId("data").textContent));
