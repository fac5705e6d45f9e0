// The part of the drawing that is in sight. Only that has elements, however large the graph is.

const LEAST_ZOOM_FOR_TEXT = 0.3;
const MOST_ZOOM = 2.5;
const MARGIN = 24;

class Viewer {
  /** `onPick` gets the step that was clicked, or null. */
  constructor(graph, onPick) {
    Object.assign(this, { graph, onPick, zoom: 1, x: 0, y: 0, showsHeat: false });
    this.viewport = byId("viewport");
    this.backdrop = new Painter(byId("backdrop"));
    this.minimap = new Painter(byId("minimap"));
    this.selected = null;
    this.matches = null; // The steps that a search has found.
    this.layOut();
    this.goToStart();
    this.listen();
  }

  layOut() {
    this.layout = new Layout(this.graph);
    this.largestCost = largestOf(this.layout.cards, (item) => item.cost);
    this.elements = new Map();
    byId("cards").replaceChildren();
    this.redraw();
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }

  get size() {
    return { width: this.viewport.clientWidth, height: this.viewport.clientHeight };
  }

  get zoomToFit() {
    const [{ width, height }, layout] = [this.size, this.layout];
    return Math.min((width - MARGIN) / layout.width, (height - 3 * MARGIN) / layout.height, 1);
  }

  /** Keeps some of the graph in sight. */
  moveTo(x, y, zoom = this.zoom) {
    const within = (at, room, extent) =>
      Math.min(Math.max(at, room / 4 - extent * zoom), 0.75 * room);
    this.zoom = zoom;
    this.x = within(x, this.size.width, this.layout.width);
    this.y = within(y, this.size.height, this.layout.height);
    this.redraw();
  }

  centreOn(x, y, zoom = this.zoom) {
    this.moveTo(this.size.width / 2 - x * zoom, this.size.height / 2 - y * zoom, zoom);
  }

  fit() {
    this.centreOn(this.layout.width / 2, this.layout.height / 2, this.zoomToFit);
  }

  /** All of the graph if that can be read, or else its top. */
  goToStart() {
    const leastReadable = 0.7;
    if (this.zoomToFit >= leastReadable) return this.fit();
    const zoomForWidth = (this.size.width - MARGIN) / this.layout.width;
    const zoom = Math.min(Math.max(zoomForWidth, leastReadable), 1);
    const [first] = this.layout.cards;
    const reach = Math.min(this.size.width / zoom, this.layout.width) / 2;
    const x = Math.min(Math.max(first.left + first.width / 2, reach), this.layout.width - reach);
    this.moveTo(this.size.width / 2 - x * zoom, 0, zoom);
  }

  zoomBy(factor, x = this.size.width / 2, y = this.size.height / 2) {
    const zoom = Math.min(Math.max(this.zoom * factor, this.zoomToFit / 2), MOST_ZOOM);
    const change = zoom / this.zoom;
    this.moveTo(x - (x - this.x) * change, y - (y - this.y) * change, zoom);
  }

  /** The group stays where it is on the screen. */
  toggle(group) {
    const [x, y] = [group.left + group.width / 2, group.top];
    group.isOpen = !group.isOpen;
    this.layOut();
    this.moveTo(
      this.x + (x - group.left - group.width / 2) * this.zoom,
      this.y + (y - group.top) * this.zoom,
    );
  }

  setAllOpen(isOpen) {
    for (const group of this.graph.groups) group.isOpen = isOpen;
    this.layOut();
    this.goToStart();
  }

  reveal(step) {
    if (shownAs(step) !== step) {
      for (const group of ancestorsOf(step)) group.isOpen = true;
      this.layOut();
    }
    this.centreOn(step.left + step.width / 2, step.top + step.height / 2, Math.max(this.zoom, 0.9));
  }

  pick(x, y) {
    const holds = ({ left, top, width, height }) =>
      x >= left && x <= left + width && y >= top && y <= top + height;
    return this.layout.cards.find(holds);
  }

  click(event) {
    const label = event.target.closest(".label");
    const item = label?.item ?? this.pick(...this.pointOf(event));
    if (item?.children) this.toggle(item);
    else this.onPick(item ?? null);
  }

  pointOf(event) {
    const { left, top } = this.viewport.getBoundingClientRect();
    return [
      (event.clientX - left - this.x) / this.zoom,
      (event.clientY - top - this.y) / this.zoom,
    ];
  }

  /** Calls `move` until the pointer is let go, and `click` then if it has hardly moved. */
  static onDrag(target, move, click) {
    target.addEventListener("pointerdown", (start) => {
      if (start.button !== 0) return;
      const listening = new AbortController();
      const on = (name, action) => addEventListener(name, action, { signal: listening.signal });
      let last = start;
      on("pointermove", (event) => {
        const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
        if (last === start && Math.hypot(dx, dy) < 4) return;
        move(event, dx, dy);
        last = event;
      });
      on("pointercancel", () => listening.abort());
      on("pointerup", () => {
        listening.abort();
        if (last === start) click(start);
      });
    });
  }

  listen() {
    const panBy = (dx, dy) => this.moveTo(this.x + dx, this.y + dy);
    Viewer.onDrag(
      this.viewport,
      (_, dx, dy) => panBy(dx, dy),
      (event) => this.click(event),
    );
    const jump = (event) => {
      const { left, top, width, height } = this.minimap.canvas.getBoundingClientRect();
      const isWide = this.layout.width * this.zoom > this.size.width;
      const across = isWide ? (event.clientX - left) / width : 0.5;
      this.centreOn(
        across * this.layout.width,
        ((event.clientY - top) / height) * this.layout.height,
      );
    };
    Viewer.onDrag(this.minimap.canvas, jump, jump);

    this.viewport.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        const { left, top } = this.viewport.getBoundingClientRect();
        if (!event.ctrlKey && !event.metaKey) return panBy(-event.deltaX, -event.deltaY);
        const amount = Math.max(Math.min(event.deltaY, 30), -30);
        this.zoomBy(Math.exp(-amount / 120), event.clientX - left, event.clientY - top);
      },
      { passive: false },
    );

    const keys = new Map([
      ["ArrowUp", () => panBy(0, 80)],
      ["ArrowDown", () => panBy(0, -80)],
      ["ArrowLeft", () => panBy(80, 0)],
      ["ArrowRight", () => panBy(-80, 0)],
      ["PageUp", () => panBy(0, 0.9 * this.size.height)],
      ["PageDown", () => panBy(0, -0.9 * this.size.height)],
      ["Home", () => this.goToStart()],
      ["+", () => this.zoomBy(1.4)],
      ["=", () => this.zoomBy(1.4)],
      ["-", () => this.zoomBy(1 / 1.4)],
    ]);
    this.viewport.addEventListener("keydown", (event) => keys.get(event.key)?.());
    new ResizeObserver(() => this.redraw()).observe(this.viewport);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
  }

  heatOf(item) {
    return this.largestCost > 0 ? item.cost / this.largestCost : 0;
  }

  isMatch(item) {
    return this.matches?.size > 0 && item.steps.some((step) => this.matches.has(step));
  }

  /** Cards as bare blocks, with what the user is after on top. */
  paintBlocks(painter, cards) {
    const isSought = (item) => item === this.shownSelected || this.isMatch(item);
    for (const item of cards) {
      const colour = this.showsHeat ? "rule" : (item.family ?? "plain");
      painter.block(item, colour, this.matches ? 0.2 : 0.85);
    }
    if (this.showsHeat)
      for (const item of cards) painter.block(item, "heat-colour", this.heatOf(item));
    for (const item of cards.filter(isSought)) painter.block(item, "text");
  }

  paintEdges(isInSight) {
    const { layout, backdrop, shownSelected: selected } = this;
    const isSeen = ({ x0, x1, y0, y1 }) =>
      isInSight({ left: Math.min(x0, x1), top: y0, width: Math.abs(x1 - x0), height: y1 - y0 });
    backdrop.segments(layout.segments.filter(isSeen), "edge", 1.3);
    for (const [source, targets] of layout.carried)
      for (const target of targets) {
        const isOwn = source === selected || target === selected;
        backdrop.carried(source, target, isOwn ? "accent" : "control", isOwn ? 2.2 : 1.3);
      }
    const own = [...layout.forward].flatMap(([source, targets]) =>
      [...targets]
        .filter((target) => source === selected || target === selected)
        .flatMap((target) => layout.pathOf(source, target)),
    );
    backdrop.segments([...new Set(own)].filter(isSeen), "accent", 2.2);
  }

  showElements(items) {
    const holder = byId("cards");
    holder.style.transform = `translate(${this.x}px, ${this.y}px) scale(${this.zoom})`;
    holder.classList.toggle("heat", this.showsHeat);
    const wanted = new Set(items);
    for (const [item, shown] of this.elements)
      if (!wanted.has(item)) {
        shown.remove();
        this.elements.delete(item);
      }
    for (const item of items) {
      const shown = ensure(this.elements, item, () =>
        holder.appendChild(
          item.isOpen ? makeLabel(this.graph, item) : makeCard(this.graph, item, this.heatOf(item)),
        ),
      );
      shown.item = item;
      Object.assign(shown.style, { left: `${item.left}px`, top: `${item.top}px` });
      shown.classList.toggle("selected", item === this.shownSelected);
      shown.classList.toggle("faded", !item.isOpen && this.matches !== null && !this.isMatch(item));
    }
  }

  draw() {
    const { layout, zoom, backdrop, minimap } = this;
    const sight = {
      left: -this.x / zoom,
      top: -this.y / zoom,
      width: this.size.width / zoom,
      height: this.size.height / zoom,
    };
    const isInSight = ({ left, top, width, height }) =>
      left <= sight.left + sight.width &&
      left + width >= sight.left &&
      top <= sight.top + sight.height &&
      top + height >= sight.top;
    const [frames, cards] = [layout.frames.filter(isInSight), layout.cards.filter(isInSight)];
    const hasText = zoom >= LEAST_ZOOM_FOR_TEXT;
    this.shownSelected = this.selected && shownAs(this.selected);

    backdrop.begin({ x: zoom, y: zoom }, this);
    frames.forEach((group) => backdrop.frame(group));
    if (zoom * GAP.down >= 1) this.paintEdges(isInSight);
    if (!hasText) this.paintBlocks(backdrop, cards);
    this.showElements(hasText ? [...frames, ...cards] : []);

    const { clientWidth, clientHeight } = minimap.canvas;
    minimap.begin(
      { x: clientWidth / layout.width, y: clientHeight / layout.height },
      { x: 0, y: 0 },
    );
    this.paintBlocks(minimap, layout.cards);
    minimap.block(sight, "text", 0.14);
  }
}
