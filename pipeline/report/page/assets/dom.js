// The one way in which anything enters the page: as elements and text nodes.

const byId = (id) => document.getElementById(id);

/** `el("p.soft", {title: "t"}, "text", child)`. False and missing children are left out. */
function el(kind, ...rest) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  if (tag === "button") node.type = "button";
  if (rest[0]?.constructor === Object) Object.assign(node, rest.shift());
  return put(node, rest);
}

function put(node, ...children) {
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

/** The policy forbids style attributes, but not the style object. */
function sized(node, property, share) {
  node.style[property] = `${100 * share}%`;
  return node;
}

const count = (n) => n.toLocaleString("en-US");
const counted = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
const sum = (items, value = (item) => item) => items.reduce((all, item) => all + value(item), 0);
const capital = (text) => text[0].toUpperCase() + text.slice(1);

function number(value, digits = 3) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-4)) return value.toExponential(2);
  const precision = size >= 100 && digits === 3 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  return value.toLocaleString("en-US", precision);
}

function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  if (share > 0 && share < 0.1) return "<0.1%";
  if (share > 99.9 && share < 100) return ">99.9%";
  return `${share.toLocaleString("en-US", { maximumFractionDigits: share < 10 || share > 99 ? 1 : 0 })}%`;
}

/** A table whose lines become cards in a narrow window. A row's first cell is its heading. */
function table(names, rows) {
  for (const row of rows) [...row.children].forEach((cell, n) => (cell.dataset.name = names[n]));
  const head = el("tr", names.map((name) => el("th", { scope: "col" }, name)));
  return el("div.card.scroll", el("table.cards", el("thead", head), el("tbody", rows)));
}
