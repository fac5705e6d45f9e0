// Gives each shown item a box, and each edge a route.
//
// An open group is laid out alone, in layers from the top down, and is then one large cell of its
// parent. A value crosses its border at a port, and a layer at a waypoint, so no edge runs through
// a card. All the edges from one item share those.

const CARD_WIDTH = 290;
const PILL_WIDTH = 200;
const GAP = { across: 20, lane: 9, down: 26 };
const PADDING = { top: 24, side: 18 };
const MOST_ITEMS_IN_LAYER = 6;
const SWEEPS = 4;

function sizeCard(item) {
  const hasThirdLine = item.children || item.reason || item.collective || item.layouts.length > 0;
  item.width = item.family === "plain" ? PILL_WIDTH : CARD_WIDTH;
  item.height = item.family === "plain" ? 40 : hasThirdLine ? 64 : 48;
}

/** For each shown item, the ones that it leads to. A size leads only to the first that uses it. */
function shownEdges(graph) {
  const shown = graph.steps.map(shownAs);
  const forward = new Map();
  const carried = new Map();
  const add = (edges, from, to) => from !== to && ensure(edges, from, () => new Set()).add(to);
  for (const step of graph.steps) {
    const sizeSources = step.sizeSources.filter((source) => source.users[0] === step);
    for (const source of [...step.sources, ...sizeSources])
      add(source.order < step.order ? forward : carried, shown[source.order], shown[step.order]);
  }
  for (const group of graph.groups)
    if (group.kind === "case" && shownAs(group) === group) {
      const decision = group.parent.steps[0];
      if (decision.kind === "decision") add(forward, shown[decision.order], group);
    }
  return { forward, carried };
}

class Layout {
  constructor(graph) {
    this.cards = [];
    this.frames = []; // The open groups, outermost first.
    this.segments = [];
    this.plans = new Map();
    this.arrivals = new Map(); // For each item, the segment that takes its value to each stop.
    Object.assign(this, shownEdges(graph));
    for (const [source, targets] of this.forward)
      for (const target of targets) this.route(source, target);
    this.measure(graph.root);
    this.place(graph.root, 0, 0);
    this.width = graph.root.width;
    this.height = graph.root.height;
  }

  /** A net is one value's way through a group, from one stop to several. */
  planOf(group) {
    const make = () => ({ entries: new Map(), exits: new Map(), nets: new Map(), segments: [] });
    return ensure(this.plans, group, make);
  }

  route(source, target) {
    const [up, down] = [ancestorsOf(source), ancestorsOf(target)];
    const shared = up.findLastIndex((group, depth) => group === down[depth]);
    let stop = source;
    const goTo = (next, inside) => {
      const net = ensure(this.planOf(inside).nets, source, () => ({ from: stop, to: new Set() }));
      net.to.add(next);
      stop = next;
    };
    const portOf = (group, side) =>
      ensure(this.planOf(group)[side], source, () => ({ group, width: 0, height: 0 }));
    for (const group of up.slice(shared + 1).reverse()) goTo(portOf(group, "exits"), group);
    for (const group of down.slice(shared + 1)) goTo(portOf(group, "entries"), group.parent);
    goTo(target, target.parent);
  }

  /** The segments from `source` to `target`. */
  pathOf(source, target) {
    const path = [];
    for (let stop = target; stop !== source; stop = path.at(-1).from)
      path.push(this.arrivals.get(source).get(stop));
    return path;
  }

  measure(item) {
    if (!item.isOpen) return sizeCard(item);
    item.children.forEach((child) => this.measure(child));
    const plan = this.planOf(item);
    // A child's port is a point on the child.
    const cellOf = (stop) => (stop.group && stop.group !== item ? stop.group : stop);
    const layers = this.fillLayers(item, plan, cellOf);
    const links = this.addSegments(plan, layers, cellOf);
    arrange(layers, links);

    const cells = layers.flat();
    const left = cells.reduce(
      (least, cell) => Math.min(least, cell.offset - cell.width / 2),
      Infinity,
    );
    const span = largestOf(cells, (cell) => cell.offset + cell.width / 2 - left);
    item.width = Math.max(span, CARD_WIDTH) + 2 * PADDING.side + (item.kind === "loop" ? 24 : 0);
    for (const cell of cells) cell.offset += (item.width - span) / 2 - left;
    let top = PADDING.top;
    plan.layers = layers.map((layer, index) => {
      const bottom = top + largestOf(layer, (cell) => cell.height);
      const extent = { cells: layer, top, bottom };
      const reach = largestOf(layer, (cell) =>
        largestOf(links.below(cell), (link) => Math.abs(link.x() - cell.offset)),
      );
      item.height = bottom;
      top = bottom + Math.min(GAP.down + reach / 16, 3 * GAP.down) - (index === 0 ? 10 : 0);
      return extent;
    });
  }

  /** The first layer has the entries, and the last the exits. */
  fillLayers(group, plan, cellOf) {
    const neighbours = new Map(group.children.map((item) => [item, { before: [], after: [] }]));
    for (const { from, to } of plan.nets.values())
      for (const stop of to) {
        neighbours.get(cellOf(stop))?.before.push(cellOf(from));
        if (neighbours.has(cellOf(stop))) neighbours.get(cellOf(from))?.after.push(cellOf(stop));
      }
    const counts = [];
    const hasRoom = (rank) => (counts[rank] ?? 0) < MOST_ITEMS_IN_LAYER;
    const put = (item, rank) => (counts[(item.rank = rank)] = (counts[rank] ?? 0) + 1);
    for (const port of plan.entries.values()) port.rank = 0;
    for (const item of group.children) {
      let rank = 1 + largestOf(neighbours.get(item).before, (other) => other.rank);
      while (!hasRoom(rank)) ++rank;
      put(item, rank);
    }
    // What has no sources goes down to where it is needed.
    for (const item of group.children.toReversed()) {
      const { before, after } = neighbours.get(item);
      if (before.length > 0 || after.length === 0) continue;
      let rank = after.reduce((least, other) => Math.min(least, other.rank), Infinity) - 1;
      --counts[item.rank];
      while (!hasRoom(rank)) --rank;
      put(item, rank);
    }
    for (const port of plan.exits.values()) port.rank = counts.length;

    const layers = Array.from({ length: counts.length + 1 }, () => []);
    for (const cell of [...plan.entries.values(), ...group.children, ...plan.exits.values()])
      layers[cell.rank].push(cell);
    return layers;
  }

  /** Cuts each net into segments between neighbouring layers, with waypoints where needed. */
  addSegments(plan, layers, cellOf) {
    const [above, below] = [new Map(), new Map()];
    const shiftOf = (stop) => (cellOf(stop) === stop ? 0 : stop.offset - stop.group.width / 2);
    const join = (links, own, other) => {
      const [cell, shift] = [cellOf(other), shiftOf(other) - shiftOf(own)];
      const weight = cell.steps ? 3 : 2;
      ensure(links, cellOf(own), () => []).push({ x: () => cell.offset + shift, weight });
    };
    for (const [source, net] of plan.nets) {
      const arrivals = ensure(this.arrivals, source, () => new Map());
      const connect = (from, to) => {
        plan.segments.push({ from, to, rank: cellOf(from).rank, source });
        arrivals.set(to, plan.segments.at(-1));
        join(below, from, to);
        join(above, to, from);
      };
      const trunk = [net.from];
      const start = cellOf(net.from).rank;
      for (const stop of net.to) {
        while (start + trunk.length < cellOf(stop).rank) {
          const waypoint = { rank: start + trunk.length, width: 0, height: 0 };
          layers[waypoint.rank].push(waypoint);
          connect(trunk.at(-1), waypoint);
          trunk.push(waypoint);
        }
        connect(trunk[cellOf(stop).rank - start - 1], stop);
      }
    }
    return { above: (cell) => above.get(cell) ?? [], below: (cell) => below.get(cell) ?? [] };
  }

  /** A port ends up on its group's border. */
  place(item, left, top) {
    Object.assign(item, { left, top });
    if (!item.isOpen) return void this.cards.push(item);
    if (item.parent) this.frames.push(item);
    const plan = this.planOf(item);
    for (const layer of plan.layers)
      for (const cell of layer.cells) {
        const corner = { left: left + cell.offset - cell.width / 2, top: top + layer.top };
        if (cell.steps) this.place(cell, corner.left, corner.top);
        else Object.assign(cell, corner);
      }
    for (const port of plan.entries.values()) port.top = top;
    for (const segment of plan.segments) {
      const { from, to, rank } = segment;
      this.segments.push(
        Object.assign(segment, {
          x0: from.left + from.width / 2,
          y0: from.top + from.height,
          bend: top + plan.layers[rank].bottom,
          x1: to.left + to.width / 2,
          y1: to.top,
        }),
      );
    }
  }
}

/** Orders each layer and gives its cells offsets, by sweeping down and up. */
function arrange(layers, links) {
  for (const layer of layers) spread(layer, () => 0);
  const sweep = (order, linksOf, otherLinksOf) => {
    for (const layer of order) {
      const wishOf = (cell) => medianOf(linksOf(cell)) ?? medianOf(otherLinksOf(cell));
      const wishes = new Map(layer.map((cell) => [cell, wishOf(cell) ?? cell.offset]));
      // A waypoint that wants a card's place stays on its side of it.
      layer.sort((a, b) => wishes.get(a) - wishes.get(b));
      spread(layer, (cell) => wishes.get(cell));
    }
  };
  for (let count = 0; count < SWEEPS; ++count) {
    sweep(layers.toReversed(), links.below, links.above);
    sweep(layers, links.above, links.below);
  }
}

/** Unlike the mean, this keeps at least one edge straight. */
function medianOf(links) {
  const places = links.map(({ x, weight }) => ({ x: x(), weight })).sort((a, b) => a.x - b.x);
  let rest = sumOf(places, (place) => place.weight) / 2;
  for (const [index, place] of places.entries()) {
    rest -= place.weight;
    if (rest <= 0) return rest === 0 ? (place.x + places[index + 1].x) / 2 : place.x;
  }
  return null;
}

/**
 * Puts the cells, in their order, as near to their wishes as they can be without overlapping.
 * Neighbours that would overlap move as one block, in which waypoints give way to cards.
 */
function spread(layer, wishOf) {
  const blocks = [];
  let packed = 0;
  const starts = layer.map((cell, index) => {
    const previous = layer[index - 1];
    if (previous)
      packed +=
        (previous.width + cell.width) / 2 + (previous.steps || cell.steps ? GAP.across : GAP.lane);
    const weight = cell.steps ? 1e4 : 1;
    const block = { count: 1, weight, pull: weight * (wishOf(cell) - packed) };
    while (
      blocks.length > 0 &&
      blocks.at(-1).pull / blocks.at(-1).weight > block.pull / block.weight
    )
      for (const [key, value] of Object.entries(blocks.pop())) block[key] += value;
    blocks.push(block);
    return packed;
  });
  let index = 0;
  for (const { count, weight, pull } of blocks)
    for (const end = index + count; index < end; ++index)
      layer[index].offset = starts[index] + pull / weight;
}
