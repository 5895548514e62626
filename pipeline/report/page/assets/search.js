// Turn a query into patterns, and find them in rows.

const APART = "\n\0\n"; // so that no phrase runs from one text into the next
const QUOTE = '\\\\?["“”„]';
const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
const literal = (text) => escaped(text).replaceAll('"', QUOTE).replace(/['‘’]/g, "['‘’]").replace(/\s+/g, "\\s+");
// In order: "key": value, a "quoted phrase", a word.
const TERM = /"([^"]+)"\s*:\s*("[^"]*"?|[^\s,}]*)[,}]?|"([^"]+)"(?!\S)|"?(\S+)/g;

/** A key with its value matches JSON however it is spaced, and 5 is not 50. */
function pairSource(key, value) {
  const bare = value.replace(/^"|"$/g, "");
  const end = /^-?[\d.]+$/.test(bare) ? "(?:\\.0+)?(?!\\.?\\d)" : /^".*"$/.test(value) ? `(?:${QUOTE}|$)` : "";
  return `${QUOTE}${literal(key)}${QUOTE}\\s*:\\s*(?:${QUOTE})?${literal(bare)}${end}`;
}

/** Return a pattern for each term of a query, and one that marks any of them. */
function parseQuery(query) {
  const found = [...query.replace(/[“”„]/g, '"').replace(/(^|\s)\{(?=")/g, "$1").matchAll(TERM)];
  const sources = found.map(([, key, value, phrase, word]) => (key ? pairSource(key, value) : literal(phrase ?? word)));
  return { terms: sources.map((source) => new RegExp(source, "im")), pattern: sources.length ? new RegExp(`(${sources.join("|")})`, "im") : null };
}

const blocksOf = (timeline) => timeline.stages.flatMap((stage) => stage.blocks);
const textsOf = (timeline) => [timeline.why, ...blocksOf(timeline).flatMap((block) => [block.text, block.tail ?? ""])];

function searchText(timeline) {
  timeline.text ??= [timeline.id, ...textsOf(timeline)].join(APART);
  return timeline.text;
}

function pairText(timeline) {
  timeline.pairs ??= blocksOf(timeline).map(asPair).filter(Boolean).join(APART);
  return timeline.pairs;
}

const isPair = (term) => term.source.includes("\\s*:\\s*");
const holds = (timeline, term) => term.test(searchText(timeline)) || (isPair(term) && term.test(pairText(timeline)));

/** The words around a row's first hit, for its line in the list. */
function snippet(timelines, pattern) {
  const text = [...timelines.flatMap(textsOf), ...timelines.flatMap((one) => blocksOf(one).map(asPair))].find((one) => pattern.test(one));
  if (!text) return null;
  const from = Math.max(0, text.search(pattern) - 12);
  return marked(`${from ? "…" : ""}${text.slice(from, from + 200)}`, pattern);
}

/** Scroll the boxes around the first hit, but not the page, which would take the search field away. */
function revealHit(root) {
  const hit = root.querySelector("mark");
  for (const box of hit ? [hit.closest(".text"), root] : []) {
    if (!box) continue;
    const [inner, outer] = [hit.getBoundingClientRect(), box.getBoundingClientRect()];
    const bottom = box === root ? Math.min(outer.bottom, Math.max(innerHeight, outer.top + 120)) : outer.bottom;
    if (inner.top + 20 > bottom) box.scrollTop += inner.top - outer.top - (bottom - outer.top) / 3;
  }
}
