// Text and elements. Names come from the model's author, so they only ever become text nodes.

/** An element with a class, and children that are elements, text, lists of those, or false. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children.flat(Infinity))
    if (child) made.append(child instanceof Node ? child : printable(child));
  return made;
}

function button(className, action, ...children) {
  const made = element("button", className, children);
  made.addEventListener("click", action);
  return made;
}

function byId(id) {
  return document.getElementById(id);
}

/** Spells out the characters that have no look of their own, or that turn text around. */
function printable(text) {
  return String(text).replace(/[\p{Cc}\p{Bidi_Control}]/gu, (character) => {
    const code = character.codePointAt(0).toString(16);
    return code.length > 2 ? `\\u${code.padStart(4, "0")}` : `\\x${code.padStart(2, "0")}`;
  });
}

/** A name's end says more than its start. */
function tailOf(name, length) {
  return name.length <= length ? name : "…" + name.slice(1 - length);
}

function scaled(value, units) {
  if (value === null || value === undefined) return "?";
  let power = 0;
  for (; value >= 999.5 && power < units.length - 1; ++power) value /= 1000;
  return `${Number(value.toPrecision(3))} ${units[power]}`;
}

const formatBytes = (bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB"]);
const formatFlops = (flops) => scaled(flops, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
const formatSeconds = (seconds) => scaled(seconds * 1e9, ["ns", "µs", "ms", "s"]);
const formatCount = (count) => count.toLocaleString("en");
const formatShare = (share) => `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;
const formatShape = (shape) => `[${shape.map((size) => size ?? "?").join(", ")}]`;
const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const joined = (...parts) => parts.filter(Boolean).join(" · ");

function formatTensor({ dtype, shape, elements }) {
  if (shape) return dtype + formatShape(shape);
  return elements === null ? dtype : `${formatCount(elements)} × ${dtype}`;
}

/** "[64, 1024/model]" has its second dimension sharded over the axis "model". */
function formatLayout({ shape, layout }) {
  if (layout === "unsharded") return `${formatShape(shape)} unsharded`;
  const axes = layout.split(",").map((axis) => (axis === "unsharded" ? "" : `/${axis}`));
  return formatShape(shape.map((size, index) => (size ?? "?") + axes[index]));
}

function sumOf(items, amountOf) {
  return items.reduce((sum, item) => sum + (amountOf(item) ?? 0), 0);
}

function largestOf(items, amountOf) {
  return items.reduce((largest, item) => Math.max(largest, amountOf(item)), 0);
}

/** The entry for `key`, which `make` gives if there is none yet. */
function ensure(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}
