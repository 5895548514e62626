// The review page. It moves on only when the server has the label on disk.

const KEYS = { g: "good", b: "bad", u: "unsure", 1: "good", 2: "bad", 3: "unsure" };
const MOVES = { ArrowLeft: -1, k: -1, ArrowRight: 1, j: 1 };
const loading = new Map(); // the next rows, by key
// `history` has the labelled rows in this tab's order, and `row` is the one on the screen.
const page = { state: null, history: [], row: null, busy: false, unfolded: false };

async function request(path, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, post).catch(() => {
    throw new Error(`The server does not answer. Start it again with --port ${location.port}, or open its new address.`);
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Do one thing at a time: a key pressed meanwhile would label a row that was never seen. */
async function act(action) {
  if (page.busy) return;
  page.busy = document.body.ariaBusy = true;
  try {
    await action();
    byId("problem").textContent = "";
  } catch (error) {
    byId("problem").textContent = error.message;
  }
  page.busy = document.body.ariaBusy = false;
}

function take(state) {
  page.state = state;
  const done = new Set(state.done);
  page.history = [...new Set([...page.history, ...done])].filter((key) => done.has(key));
  for (const key of loading.keys()) if (!state.next.includes(key)) loading.delete(key);
  for (const key of state.next) if (!loading.has(key)) loading.set(key, request(`/rows/${key}`).catch(() => null));
  byId("title").textContent = state.task;
  document.title = `${state.task} · Stepmill review`;
  byId("hidden").textContent = state.hidden.length ? `Not shown, so that you judge blind: ${state.hidden.join(", ")}` : "";
}

const position = () => (page.history.includes(page.row?.key) ? page.history.indexOf(page.row.key) : page.history.length);

function drawRow(row) {
  if (!row.blocks.length) return [el("p.soft", "All of this row is hidden. Name what to judge with --show.")];
  const context = { shown: new Set(), images: row };
  const beside = row.blocks.filter((block) => block.thumb !== undefined && !block.turn && !block.chat);
  const pictures = beside.length ? [el("div.beside", drawBlocks(beside, context))] : [];
  return [...pictures, drawBlocks(row.blocks.filter((block) => !beside.includes(block)), context)];
}

/** Show a labelled row by its place in the history, or past its end the next row to label. */
async function show(at) {
  const key = page.history[at] ?? page.state.next[0];
  const row = (page.row = key && ((await loading.get(key)) ?? (await request(`/rows/${key}`))));
  const end = page.state.rows ? "Every row of the sample has a label. Press r for the results." : "The run has no kept or dropped rows.";
  byId("row").replaceChildren(...(row ? drawRow(row) : [el("p.soft", end)]));
  unfold();
  byId("note").value = row?.note ?? "";
  byId("note").disabled = !row;
  for (const button of byId("choices").children) Object.assign(button, { ariaPressed: `${button.value === row?.label}`, disabled: !row });
  const labelled = page.history.length;
  byId("progress").textContent = `${count(labelled)} labelled${at < labelled ? ` · looking back at ${count(at + 1)}` : ""}`;
  byId("back").disabled = at === 0;
  byId("forward").disabled = at >= labelled;
  byId("row").focus({ preventScroll: true });
  scrollTo(0, 0);
}

function unfold() {
  for (const details of byId("row").querySelectorAll("details")) details.open = page.unfolded;
}

async function save(label) {
  const { key } = page.row;
  const note = byId("note").value;
  const state = await request("/labels", { key, label, note }).catch((error) => {
    throw new Error(`This label was not saved. ${error.message}`);
  });
  Object.assign(page.row, { label, note });
  take(state);
}

/** A changed note on a labelled row is saved without another key. */
const saveNote = () => page.row?.label && page.row.note !== byId("note").value && save(page.row.label);

const choose = (label) =>
  act(async () => {
    if (!page.row) return;
    const isRevision = Boolean(page.row.label);
    await save(label);
    await show(isRevision ? position() + 1 : page.history.length);
  });

const move = (by) =>
  act(async () => {
    await saveNote();
    const at = position() + by;
    if (at >= 0 && at <= page.history.length) await show(at);
  });

const toggleResults = () =>
  act(async () => {
    const opens = byId("results").hidden;
    if (opens) byId("results").replaceChildren(drawEstimates(await request("/results")));
    byId("results").hidden = !opens;
    byId("labelling").hidden = byId("controls").hidden = opens;
    byId("toggle").firstChild.textContent = opens ? "Back to the rows" : "Results";
  });

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || document.querySelector("dialog[open]")) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const inResults = !byId("results").hidden;
  if (event.target === byId("note")) {
    if (key !== "Enter" && key !== "Escape") return;
    byId("row").focus({ preventScroll: true });
    if (page.row?.label) act(saveNote);
  } else if (key === "r" || (inResults && key === "Escape")) toggleResults();
  else if (inResults) return;
  else if (key in KEYS) event.repeat || choose(KEYS[key]);
  else if (key in MOVES) move(MOVES[key]);
  else if (key === "n") byId("note").focus();
  else if (key === "i") byId("row").querySelector(".zoom")?.click();
  else if (key === "o") {
    page.unfolded = !page.unfolded;
    unfold();
  } else return;
  event.preventDefault();
}

for (const button of byId("choices").children) button.onclick = () => choose(button.value);
byId("back").onclick = () => move(-1);
byId("forward").onclick = () => move(1);
byId("toggle").onclick = toggleResults;
document.addEventListener("keydown", onKey);
act(async () => {
  take(await request("/state"));
  await show(page.history.length);
});
