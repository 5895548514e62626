// The list of rows: filters, the keyboard, and the state that the address keeps.

const PAGE = 100;
const narrow = matchMedia("(max-width: 860px)");
const NO_FILTERS = { q: "", group: "", step: "", focus: "" };
// `row` is the open row's number. Without one the first is shown, unless the user has `closed` it.
const state = { ...NO_FILTERS, row: "", closed: "" };
const view = { pattern: null, rows: [], drawn: 0, selected: -1 };

const timelinesOf = (row) => row.sides.flat();
const onSide = (side, test) => (row) => row.sides[side].some(test);
const changeOf = (row) => DATA.comparison.changes[row.change];

const GROUPS = new Map([
  ...(COMPARING
    ? Object.entries(CHANGES).map(([kind, name]) => [name, (row) => changeOf(row).kind === kind])
    : ["passed", "dropped", "failed", "waiting"].map((outcome) => [capital(outcome), onSide(0, (one) => one.outcome === outcome)])),
  ...DATA.runs.map((_, side) => [ofSide(side, "Cut reply"), onSide(side, (one) => one.cut)]),
]);
const ENDINGS = new Map(
  DATA.runs.flatMap((run, side) => run.steps.map(({ name }) => [ofSide(side, `Ended in ${name}`), onSide(side, (one) => one.step === name)])),
);

function listItem(row, index) {
  const timeline = timelinesOf(row)[0];
  const blocks = blocksOf(timeline);
  const paths = new Set(blocks.filter((block) => block.style === "media").map((block) => block.text));
  const first = (style) => blocks.find((block) => block.style === style && !block.turn && !block.chat && !paths.has(block.text));
  const gist = (block) => block?.text.slice(0, 200);
  const thumb = blocks.find((block) => block.thumb !== undefined)?.thumb;
  const hit = view.pattern && snippet(timelinesOf(row), view.pattern);
  const endings = COMPARING && changeOf(row).endings.map((ending, side) => el("span.line", sideTag(side), endingTag(ending)));
  return el(
    "button.item",
    { tabIndex: -1, onclick: () => openRow(index, "pushState") },
    thumb !== undefined && el("img", { src: DATA.thumbs[thumb], alt: "", loading: "lazy" }),
    el(
      "span.lines",
      el("span.line.top", el("span.id", timeline.id), COMPARING ? el("span.soft", CHANGES[changeOf(row).kind]) : endingTag(timeline)),
      el("span.line", gist(first("data") ?? first("prompt"))),
      endings,
      (hit || !COMPARING) && el("span.line.soft", hit || timeline.why.slice(0, 200) || gist(first("reply"))),
    ),
  );
}

const items = () => byId("list").querySelectorAll(".item");

function drawMore() {
  byId("more")?.remove();
  const from = view.drawn;
  view.drawn = Math.min(view.rows.length, from + PAGE);
  const left = view.rows.length - view.drawn;
  const onclick = () => openRow(view.drawn);
  put(
    byId("list"),
    view.rows.slice(from, view.drawn).map((row, n) => listItem(row, from + n)),
    left && el("button.link", { id: "more", onclick }, `Show more (${count(left)} left)`),
  );
}

/** In a narrow window the row opens under its line. */
function placeDetail() {
  const item = items()[view.selected];
  byId("detail").hidden = narrow.matches && Boolean(item && state.closed);
  if (narrow.matches && item) item.after(byId("detail"));
  else byId("browser").append(byId("detail"));
}

function select(index) {
  while (index >= view.drawn) drawMore();
  const all = items();
  if (all[view.selected]) Object.assign(all[view.selected], { ariaCurrent: null, tabIndex: -1 });
  Object.assign(all[index], { ariaCurrent: state.closed ? null : "true", tabIndex: 0 });
  view.selected = index;
  if (state.closed) byId("detail").replaceChildren(el("p.soft", "No row is open. Enter opens one, and Esc clears the filters."));
  else drawDetail(view.rows[index], view.pattern);
  placeDetail();
  byId("detail").scrollTop = 0;
  revealHit(byId("detail"));
}

function focusSelected() {
  const item = items()[view.selected];
  item?.focus({ preventScroll: true });
  item?.scrollIntoView({ block: narrow.matches && !state.closed ? "start" : "nearest" });
  if (narrow.matches) byId("detail").querySelector("mark")?.scrollIntoView({ block: "nearest" });
}

/** Put the state in the address, so that Back and reload return to it. */
function remember(how) {
  const hash = `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;
  try {
    if (hash !== (location.hash || "#")) history[how](null, "", hash);
  } catch {
    // Browsers limit how often this may be called, as when a key is held down.
  }
}

function openRow(index, how = "replaceState", closed = "") {
  if (index < 0 || index >= view.rows.length) return;
  const isFirst = !state.row;
  Object.assign(state, { row: `${view.rows[index].number}`, closed });
  select(index);
  focusSelected();
  remember(isFirst ? "pushState" : how);
}

function refresh() {
  const { terms, pattern } = parseQuery(state.q);
  const [focus, group] = [FILTERS.get(state.focus), GROUPS.get(state.group)];
  const tests = [focus?.test, ENDINGS.get(state.step), ...terms.map((term) => (row) => timelinesOf(row).some((one) => holds(one, term)))];
  const found = DATA.rows.filter((row) => tests.every((test) => !test || test(row)));
  for (const chip of byId("outcomes").children) {
    chip.ariaPressed = `${chip.value === state.group}`;
    chip.lastChild.textContent = count(chip.value ? found.filter(GROUPS.get(chip.value)).length : found.length);
  }
  Object.assign(view, { pattern, rows: group ? found.filter(group) : found, drawn: 0, selected: -1 });
  const sampled = DATA.rows.length < DATA.total;
  byId("count").textContent = `${count(view.rows.length)} of ${counted(DATA.rows.length, sampled ? "sampled row" : "row")}`;
  if (byId("search").value !== state.q) byId("search").value = state.q;
  byId("step").value = state.step;
  byId("focus").hidden = !focus;
  if (focus) byId("focus").textContent = `${focus.label.length > 120 ? `${focus.label.slice(0, 120)}…` : focus.label} ×`;
  placeDetail();
  byId("list").replaceChildren();
  byId("list").scrollTop = 0;
  const none = DATA.rows.length ? `No row ${sampled ? "of the sample " : ""}matches. Esc clears the filters.` : "The run has written no rows.";
  byId("detail").replaceChildren(el("p.soft", none));
  if (view.rows.length) select(Math.max(0, view.rows.findIndex((row) => `${row.number}` === state.row)));
}

function filter(changes, how = "pushState") {
  Object.assign(state, { row: "", closed: "" }, changes);
  refresh();
  remember(how);
}

function restore() {
  const stored = new URLSearchParams(location.hash.slice(1));
  for (const name in state) state[name] = stored.get(name) ?? "";
  refresh();
  if (Object.values(state).some(Boolean)) byId("rows").scrollIntoView();
  if (state.row) focusSelected();
}

function showRows(focus) {
  filter({ ...NO_FILTERS, focus });
  (items()[0] ?? byId("focus")).focus({ preventScroll: true });
  byId("rows").scrollIntoView();
}

/** Esc closes the open row. With none open, or in a field, it clears the filters. */
function escape(target) {
  if (!target.matches("input, select") && view.selected >= 0 && !state.closed) return openRow(view.selected, "replaceState", "1");
  const inList = byId("list").contains(target);
  filter({ ...NO_FILTERS, ...(inList && { row: state.row, closed: state.closed }) });
  if (inList) focusSelected();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const { key, target } = event;
  const arrows = target.matches(".item") ? { ArrowDown: 1, ArrowUp: -1 } : {};
  const move = { j: 1, k: -1, ...arrows }[key];
  if (key === "Escape") escape(target);
  else if (target === byId("search") && (key === "Enter" || key === "ArrowDown")) openRow(0);
  else if (target.matches("input, select")) return;
  else if (key === "/") byId("search").focus();
  else if (move) openRow(view.selected + move);
  else return;
  event.preventDefault();
}

function onSearch() {
  const isTyping = state.q && !state.row;
  filter({ q: byId("search").value }, isTyping ? "replaceState" : "pushState");
  if (byId("browser").getBoundingClientRect().top > innerHeight / 2) byId("rows").scrollIntoView();
}

function drawRows() {
  const collator = new Intl.Collator("en", { numeric: true });
  DATA.rows.sort((a, b) => collator.compare(timelinesOf(a)[0].id, timelinesOf(b)[0].id));
  DATA.rows.forEach((row, number) => (row.number = number));
  if (DATA.rows.length < DATA.total) {
    const favoured = COMPARING ? "rows that differ" : "dropped and failed rows, rare reasons and cut replies";
    byId("sampled").textContent =
      `This is a sample: ${count(DATA.rows.length)} of ${count(DATA.total)} rows, with more than their share of ${favoured}. ` +
      "The counts and charts above cover all rows, and “stepmill trace DIR ID” shows any one.";
  }
  const inUse = (tests) => [...tests.keys()].filter((name) => DATA.rows.some(tests.get(name)));
  const chip = (value) => el("button.chip", { value, onclick: () => filter({ group: value }) }, `${value || "All"} `, el("span"));
  put(byId("outcomes"), ["", ...inUse(GROUPS)].map(chip));
  const endings = inUse(ENDINGS);
  put(byId("step"), ["", ...endings].map((value) => el("option", { value }, value || "Ended in any step")));
  byId("step").hidden = endings.length <= DATA.runs.length;
  byId("step").onchange = (event) => filter({ step: event.target.value });
  byId("focus").onclick = () => filter({ focus: "" });
  byId("search").oninput = onSearch;
  narrow.onchange = placeDetail;
  document.addEventListener("keydown", onKey);
  addEventListener("popstate", restore);
  restore();
}
