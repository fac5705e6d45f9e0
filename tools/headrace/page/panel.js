// The figures at the top, the lists on the left, and a step's details on the right.

const ROWS_AT_A_TIME = 100;

/** Rows that have no value are left out. */
function facts(...rows) {
  const cells = rows.filter(([, value]) => value);
  return element(
    "dl",
    "facts",
    cells.map(([name, value]) => [element("dt", "", name), element("dd", "", value)]),
  );
}

function section(title, content) {
  return content && element("section", "", element("h3", "", title), content);
}

/** Makes rows only as they are asked for. Gives false if there are none. */
function longList(entries, rowOf) {
  const list = element("div", "list");
  const show = (start) => {
    const end = start + ROWS_AT_A_TIME;
    list.append(...entries.slice(start, end).map(rowOf));
    if (end >= entries.length) return;
    const showMore = (event) => {
      event.currentTarget.remove();
      show(end);
    };
    list.append(button("more", showMore, `${formatCount(entries.length - end)} more`));
  };
  show(0);
  return entries.length > 0 && list;
}

function plainRow(heading, line, figure) {
  const top = element(
    "div",
    "line",
    element("span", "heading", heading),
    element("span", "cost", figure),
  );
  return element("div", "row", top, line && element("div", "remark", line));
}

class Panels {
  /** `goTo` selects a step and shows it in the drawing. */
  constructor(graph, goTo) {
    Object.assign(this, { graph, goTo, report: graph.report });
    this.largestCost = largestOf(graph.steps, (step) => step.cost);
  }

  figures() {
    const { report, graph } = this;
    const flops = report.kernels.some((kernel) => kernel.flops === null)
      ? null
      : sumOf(report.profile?.steps ?? report.kernels, (step) => step.flops);
    const isSharded = report.meshes.length > 0;
    const hasSizes = report.predicted_seconds !== null;
    return [
      ["time in steps", graph.isTimed && formatSeconds(graph.root.cost)],
      ["clusters", formatCount(report.clusters.length)],
      ["kernel launches", formatCount(report.kernels.length)],
      ["host ops", formatCount(report.host_ops.length)],
      ["collectives", isSharded && formatCount(report.collectives.length)],
      ["moved per device", isSharded && formatBytes(report.bytes_moved)],
      ["memory per device", isSharded && hasSizes && formatBytes(report.bytes_per_device)],
      ["predicted time", isSharded && hasSizes && formatSeconds(report.predicted_seconds)],
      [
        "of it, waiting for collectives",
        isSharded && hasSizes && formatSeconds(report.predicted_collective_seconds),
      ],
      ["to and from the device", report.transfers.length > 0 && formatBytes(report.transfer_bytes)],
      [
        report.loops > 0 && !graph.isTimed ? "with one trip a loop" : "arithmetic",
        flops && formatFlops(flops),
      ],
      ["working memory", report.arena_bytes !== null && formatBytes(report.arena_bytes)],
    ]
      .filter(([, value]) => value)
      .map(([name, value]) =>
        element("div", "", element("dt", "", name), element("dd", "", value)),
      );
  }

  stepRow(step, note = joined(summaryOf(step), remarkOf(step))) {
    const heading = element("span", "heading", headingOf(step, 27));
    const top = element("div", "line", heading, costLabelOf(this.graph, step));
    const row = button(
      `row step ${step.family}`,
      () => this.goTo(step),
      top,
      element("div", "remark", note),
    );
    row.style.setProperty("--heat", this.largestCost > 0 ? step.cost / this.largestCost : 0);
    return row;
  }

  stepList(steps) {
    return longList(steps, (step) => this.stepRow(step));
  }

  /** Doubles as the key to the colours. */
  families() {
    const { graph } = this;
    return Object.entries(FAMILIES).map(([family, name]) => {
      const steps = graph.steps.filter((step) => step.family === family);
      const share = sumOf(steps, (step) => step.cost) / graph.root.cost;
      const row = plainRow(
        name,
        "",
        joined(formatCount(steps.length), share > 0 && formatShare(share)),
      );
      row.classList.add("step", family);
      row.style.setProperty("--heat", share || 0);
      return steps.length > 0 && row;
    });
  }

  overview() {
    const { report, graph } = this;
    const costly = graph.steps.filter((step) => step.cost > 0).sort((a, b) => b.cost - a.cost);
    const measure = graph.isTimed ? "time" : "arithmetic";
    const meshRow = ({ name, axes, devices }, index) =>
      plainRow(
        Object.entries(axes)
          .map(([axis, size]) => `${axis}=${size}`)
          .join(", "),
        joined(`mesh ${index}`, name, `devices ${devices.join(", ")}`),
      );
    const hint = "Add --profile to the command to see where the time goes.";
    return [
      section(`Steps, and share of ${measure}`, element("div", "list", this.families())),
      section("Meshes", longList(report.meshes, meshRow)),
      section(
        "Chosen layouts",
        longList(
          (report.layout_flags ?? []).filter((word) => word !== "--layout"),
          (word) => plainRow("", `--layout '${word.replaceAll("'", "'\\''")}'`),
        ),
      ),
      section(
        "The code assumes that",
        longList(report.guards, (guard) => plainRow("", guard)),
      ),
      !graph.isTimed && element("p", "hint", hint),
      section(`By ${measure}`, this.stepList(costly)),
    ];
  }

  /** An entry of the report, which leads to the first step that `isIt`. */
  linkedRow(isIt, heading, line, figure) {
    const step = this.graph.steps.find(isIt);
    const row = plainRow(heading, line, figure);
    return step ? button("row", () => this.goTo(step), [...row.children]) : row;
  }

  /** Each as a name, a count and what it shows. */
  tabs() {
    const { report, graph } = this;
    const hostRow = ({ op, node }) =>
      this.linkedRow((step) => step.family !== "device" && step.nodes.includes(node), op, node);
    const hostOps = () =>
      [...Map.groupBy(report.host_ops, (op) => op.reason)].map(([reason, ops]) =>
        element(
          "section",
          "",
          element("p", "reason", `${counted(ops.length, "op")}: ${reason}`),
          longList(ops, hostRow),
        ),
      );
    const collectives = graph.steps.filter((step) => step.collective);
    const collectiveRow = (step) =>
      this.stepRow(step, joined(summaryOf(step), remarkOf(step), step.collective.cause));
    const layoutRow = (value) =>
      this.linkedRow(
        (step) => step.nodes.includes(value.node),
        tailOf(value.node, 36),
        formatLayout(value),
      );
    const variableRow = ({ name, layout, bytes_per_device, updated_in_place }) =>
      this.linkedRow(
        (step) => step.writes.includes(name) || step.reads.includes(name),
        tailOf(name, 30),
        joined(report.meshes.length > 0 && layout, updated_in_place && "updated in place"),
        formatBytes(bytes_per_device),
      );
    const transferRow = ({ to, bytes, node }) =>
      this.linkedRow(
        (step) => step.family === "device" && step.nodes.includes(node),
        `to the ${to}`,
        node,
        formatBytes(bytes),
      );
    return [
      ["Overview", null, () => this.overview()],
      ["Host ops", report.host_ops.length, hostOps],
      ["Collectives", collectives.length, () => longList(collectives, collectiveRow)],
      ["Layouts", report.layouts.length, () => longList(report.layouts, layoutRow)],
      ["Transfers", report.transfers.length, () => longList(report.transfers, transferRow)],
      ["Variables", report.variables.length, () => longList(report.variables, variableRow)],
    ].filter(([, count]) => count !== 0);
  }

  found(steps, words) {
    const holdsAll = (node) => words.every((word) => node.toLowerCase().includes(word));
    const rowOf = (step) => this.stepRow(step, step.nodes.find(holdsAll));
    const hint =
      "No step matches. A node that was folded away, or only changes a shape, is in none.";
    if (steps.length === 0) return element("p", "hint", hint);
    return section(counted(steps.length, "step"), longList(steps, rowOf));
  }

  timeOf(step) {
    const { count, seconds, flops, bytes, roofline_seconds, bound } = step.timing;
    const reached = bound && `${formatShare(roofline_seconds / seconds)}, bound by ${bound}`;
    return facts(
      ["Time", joined(formatSeconds(seconds), formatShare(seconds / this.graph.root.cost))],
      ["Runs", count > 1 && `${formatCount(count)} × ${formatSeconds(seconds / count)}`],
      [
        "Speed",
        joined(
          flops > 0 && `${formatFlops(flops / seconds)}/s`,
          bytes > 0 && `${formatBytes(bytes / seconds)}/s`,
        ),
      ],
      ["Of the roofline", reached],
    );
  }

  details(step, close) {
    const names = (list) => longList(list, (name) => element("div", "name", name));
    const nodeRow = (node) => {
      const value = step.layouts.find((entry) => entry.node === node);
      const layout = value && element("div", "remark", formatLayout(value));
      return element("div", "name", node, layout);
    };
    const linksTo = (steps, isCarried) =>
      longList(steps, (other) =>
        this.stepRow(other, isCarried(other) ? "across trips of the loop" : undefined),
      );
    const isKernel = !["host", "collective", "device", "plain"].includes(step.family);
    const around = ancestorsOf(step).filter((group) => group.parent && group.kind !== "section");
    const closer = button("close", close, "×");
    closer.ariaLabel = "Close";
    return [
      element("div", `title ${step.family}`, element("h2", "", headingOf(step, Infinity)), closer),
      step.reason && element("p", "reason", `On the host: ${step.reason}`),
      facts(
        ["Kind", step.kind],
        ["Kernel", isKernel && step.kind !== "copy" && step.name],
        ["Precision", step.precision],
        [step.kind === "collective" ? "Cause" : "Schedule", step.schedule],
        ["Sends", step.collective && remarkOf(step)],
        ["In", around.map(captionOf).join(" › ")],
        ["Arithmetic", step.flops > 0 && formatFlops(step.flops)],
        ["Memory traffic", step.bytes > 0 && formatBytes(step.bytes)],
        ["Results", step.results.map(formatTensor).join("; ")],
      ),
      section("Measured", step.timing && this.timeOf(step)),
      this.graph.isTimed &&
        !step.timing &&
        step.family !== "plain" &&
        element("p", "hint", "It did not run."),
      section("Nodes", longList(step.nodes, nodeRow)),
      section("Reads the variables", names(step.reads)),
      section("Updates the variables", names(step.writes)),
      section(
        "Takes from",
        linksTo(step.sources, (other) => other.order >= step.order),
      ),
      section("Takes sizes from", this.stepList(step.sizeSources)),
      section(
        "Gives to",
        linksTo(step.users, (other) => other.order <= step.order),
      ),
    ];
  }
}
