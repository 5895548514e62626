// What the labels of a review say. The report and the review page share this.

const shareText = (one) => (one.share === null ? "?" : percent(one.share, 1));
const rangeText = (one) => `${percent(one.low, 1)} to ${percent(one.high, 1)}`;
const labelsText = (one) => `${count(one.good)} good, ${count(one.bad)} bad${one.unsure ? `, ${count(one.unsure)} unsure` : ""}`;

function drawInterval({ share, low, high }) {
  const range = sized(sized(el("i.range"), "left", low), "width", high - low);
  return el("span.track", { ariaHidden: "true" }, range, share !== null && sized(el("i.point"), "left", share));
}

function estimateRow(one, ...heading) {
  const rows = (share) => count(Math.round(share * one.rows));
  return el(
    one.current ? "tr.current" : "tr",
    el("th", { scope: "row" }, heading),
    el("td.wide", drawInterval(one)),
    el("td", count(one.rows)),
    el("td", shareText(one), el("small", ` (${rangeText(one)})`)),
    el("td", one.share === null ? "?" : rows(one.share), el("small", ` (${rows(one.low)} to ${rows(one.high)})`)),
    el("td.soft.long", labelsText(one)),
  );
}

function drawThresholds({ score, step, sign, final, lines }) {
  const signs = { ">=": "≥", "<=": "≤", "<": "<" };
  const rows = lines.map((one) => estimateRow(one, el("b", `${score} ${signs[sign]} ${number(one.value, 12)}`), one.current && el("small", "as in this run")));
  const about = !step
    ? "No step was found to drop rows by this score, so these are kept rows only."
    : final
      ? `Rows that ${step} would no longer drop are taken to pass any later filter.`
      : `These are the rows that would pass ${step}, as they were then.`;
  return [el("h3", `Another threshold on ${score}`), table(["Keep", "", "Rows", "Share good", "Good rows", "Labels"], rows), el("p.soft", about)];
}

function drawEstimates({ strata, thresholds, labels, matching, counted: used, failed, unreadable }, tag) {
  const kept = strata.find((one) => one.kind === "kept");
  const filters = strata.filter((one) => one.kind === "dropped").map((one) => estimateRow(one, el("b", one.step)));
  const notes = [
    `These figures rest on ${counted(used, "label")}, and their intervals are 95%.`,
    strata.some((one) => one.unsure) && "Shares are of the rows that you called good or bad.",
    matching > used &&
      `Not counted yet: ${counted(matching - used, "earlier label")}. Alone, the rows that an edit left unchanged are no fair sample. ` +
        "They will count as you label the new rows, which stepmill review shows first.",
    labels > matching && `Labels of rows that have changed, or are not in the sample: ${count(labels - matching)}.`,
    unreadable.length && `Lines of labels.jsonl that can't be read: ${unreadable.join(", ")}.`,
    failed && `Not covered: ${counted(failed, "failed row")}.`,
  ];
  return el(
    "div.estimates",
    el(
      "div.card.panel",
      el("p", tag, el("b", "Kept rows that are good")),
      kept
        ? [
            el("p.about", el("span.big", shareText(kept)), el("span.soft", `95% interval ${rangeText(kept)}`)),
            drawInterval(kept),
            el("p.soft", `Of ${counted(kept.rows, "kept row")}, you called ${labelsText(kept)}.`),
          ]
        : el("p.soft", "The run kept no rows."),
      el("p.soft", notes.filter(Boolean).join(" ")),
    ),
    filters.length && [el("h3", "Good rows that each filter lost"), table(["Step", "", "Dropped", "Share good", "Good rows lost", "Labels"], filters)],
    thresholds.map(drawThresholds),
  );
}
