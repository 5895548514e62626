// The report's data, and the tags that name a run or a row's end.

const DATA = JSON.parse(byId("data").textContent);
const COMPARING = DATA.runs.length > 1;
const SIDES = ["A", "B"];
const IMAGES = { thumbs: DATA.thumbs, large: DATA.large };

const sideTag = (side) => COMPARING && [el("span.side", SIDES[side]), " "];
const ofSide = (side, text) => (COMPARING ? `${SIDES[side]}: ${text}` : text);

function endingText({ outcome, step }) {
  if (outcome === "passed") return "passed";
  return `${outcome} ${outcome === "waiting" ? "after" : "in"} ${step}`;
}

const endingTag = (ending, text = ending ? endingText(ending) : "absent") => el(`span.ending.${ending?.outcome ?? "absent"}`, text);

const FILTERS = new Map();

/** Register the rows behind a number or a bar, and return the handler that shows them. */
function rowsOf(label, test) {
  const id = `${FILTERS.size}`;
  FILTERS.set(id, { label, test });
  return () => showRows(id);
}
