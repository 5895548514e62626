// One row, step by step. In a comparison each step has a column for each run.

function drawStage(timeline, stage, twin, side, pattern, shown) {
  if (!stage) return el("div.cell.soft", timeline && [sideTag(side), "The row did not come here."]);
  const context = { pattern, shown, images: IMAGES };
  const isLast = stage === timeline.stages.at(-1);
  // The input's pictures stand beside its fields.
  const beside = stage.step === null ? stage.blocks.filter((block) => block.style === "media" && !block.chat) : [];
  return el(
    "div.cell",
    sideTag(side),
    beside.length && drawBlocks(beside, context),
    drawBlocks(stage.blocks.filter((block) => !beside.includes(block)), context, twin?.blocks),
    isLast && timeline.why && el(`p.notice.${timeline.outcome}`, el("b", `${capital(timeline.outcome)}: `), marked(timeline.why, pattern)),
    !stage.blocks.length && !(isLast && timeline.why) && el("p.soft", stage.step === null ? "No other fields." : "Nothing to show."),
  );
}

function drawHead(row, side, chosen, choose, pattern) {
  const timelines = row.sides[side];
  const timeline = timelines[chosen];
  if (!timeline) return el("div.cell", el("p.about", sideTag(side), endingTag(null)));
  const chips = timelines.map((one, n) =>
    el("button.chip", { ariaPressed: `${n === chosen}`, title: endingText(one), onclick: () => choose(n) }, `${n + 1}`),
  );
  const total = row.totals[side];
  const lead = `${counted(total, "row")} came of it${total > chips.length ? `; ${chips.length} are here` : ""}`;
  return el(
    "div.cell",
    el("p.about", sideTag(side), el("b.id", marked(timeline.id, pattern)), endingTag(timeline)),
    total > 1 && el("p.about", el("span.soft", lead), chips),
  );
}

function drawDetail(row, pattern, chosen = row.sides.map((side) => Math.max(0, side.findIndex((one) => pattern && holds(one, pattern))))) {
  const timelines = row.sides.map((side, n) => side[chosen[n]]);
  const shown = timelines.map(() => new Set());
  const chooser = (side) => (n) => {
    drawDetail(row, pattern, chosen.with(side, n));
    byId("detail").querySelectorAll(".head .cell")[side].querySelectorAll(".chip")[n].focus();
  };
  const steps = new Set(timelines.flatMap((timeline) => timeline?.stages.map((stage) => stage.step) ?? []));
  const sections = [...steps].map((step) => {
    const stages = timelines.map((timeline) => timeline?.stages.find((stage) => stage.step === step));
    const cells = stages.map((stage, side) => drawStage(timelines[side], stage, stages[1 - side], side, pattern, shown[side]));
    if (step === null && JSON.stringify(stages[0]) === JSON.stringify(stages[1])) {
      cells.pop();
      cells[0].querySelector(".side").remove();
    }
    const earlier = stages.some((stage) => stage?.earlier) && el("span.soft", " from an earlier task");
    return el(step === null ? "section.stage.input" : "section.stage", el("h3", step ?? "Input", earlier), el("div.columns", cells));
  });
  const heads = chosen.map((n, side) => drawHead(row, side, n, chooser(side), pattern));
  byId("detail").replaceChildren(el("div.columns.head", heads), ...sections);
}
