// The results of std.measure, and of a review.

function drawConfusion({ confusion, gold }) {
  const collator = new Intl.Collator("en", { numeric: true });
  const sorted = (labels) => [...new Set(labels)].sort(collator.compare);
  const golds = sorted(confusion.map((cell) => cell[0]));
  const labels = [...new Set([...golds, ...sorted(confusion.map((cell) => cell[1]))])];
  const heading = (label, scope) => el("th", { scope, title: label }, label || "(none)");
  const rows = golds.map((expected) => {
    const own = new Map(confusion.filter((cell) => cell[0] === expected).map((cell) => cell.slice(1)));
    const total = sum([...own.values()]);
    const cells = labels.map((label) => {
      if (!own.has(label)) return el("td.zero", "0");
      const cell = el(`td.filled.${label === expected ? "passed" : "failed"}`, count(own.get(label)));
      cell.style.setProperty("--strength", `${10 + (40 * own.get(label)) / total}%`);
      return cell;
    });
    return el("tr", heading(expected, "row"), cells, el("td.soft", percent(own.get(expected) ?? 0, total)));
  });
  const head = el("tr", el("th", { title: gold }, "gold ↓ answer →"), labels.map((label) => heading(label, "col")), el("th", "right"));
  return el("div.scroll", { tabIndex: 0 }, el("table.confusion", el("thead", head), el("tbody", rows)));
}

function drawMeasures() {
  const card = (measure, side) =>
    el(
      "div.card.panel",
      el("p", sideTag(side), el("b", capital(measure.title)), el("span.soft", ` in ${measure.step}`)),
      el("p.about", el("span.big", measure.figure), measure.range && el("span.soft", `95% interval ${measure.range}`)),
      el("p.soft", `Over ${counted(measure.rows, "row")}.`, measure.left_out && ` Not counted: ${measure.left_out}.`),
      measure.confusion.length && drawConfusion(measure),
    );
  const cards = DATA.runs.flatMap((run, side) => run.measures.map((measure) => card(measure, side)));
  put(byId("measures"), el("div.grid", cards)).hidden = !cards.length;
}

function drawReviews() {
  const drawn = DATA.runs.map(({ review }, side) => review && (review.problem ? el("p.notice", review.problem) : drawEstimates(review, sideTag(side))));
  put(byId("review"), drawn).hidden = !drawn.some(Boolean);
}
