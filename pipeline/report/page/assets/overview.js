// The top of the page: the runs, the funnel, what differs, and the reasons.

const STATUS = {
  done: ["passed", "Done"],
  done_with_failures: ["failed", "Done, with failed rows"],
  running: ["waiting", "Still running: this is what it had written"],
  interrupted: ["dropped", "Interrupted"],
  stopped: ["failed", "Stopped"],
  unfinished: ["waiting", "Some shards have not run"],
  killed: ["failed", "Ended without warning"],
};
const CHANGES = {
  outcome: "Outcome differs",
  content: "Text differs",
  only_a: "Only in A",
  only_b: "Only in B",
  same: "Same",
};
const about = (step) =>
  [step.model ?? (step.members.length ? "block" : "no model"), step.flow, step.skipped && `${step.skipped} skipped`]
    .filter(Boolean)
    .join(" · ");
const isIn = (name, step, run) =>
  name === step.name || run.steps.some((inner) => step.members.includes(inner.name) && isIn(name, inner, run));
const PRICED = DATA.runs.some((run) => run.steps.some((step) => step.cost !== null));

const money = (cost) =>
  cost.toLocaleString("en-US", cost && cost < 0.1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 });

/** How each step's cost comes about. */
function drawRates(run, side) {
  const rate = (value) => value.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 6 });
  const line = ({ label, prompt_tokens, completion_tokens, price, cost }) =>
    el("li", `${label}: ${count(prompt_tokens)} tokens in at ${rate(price[0])} + ${count(completion_tokens)} out at ${rate(price[1])} = ${money(cost)}`);
  const lead = "Prices are for a million tokens, and costs are in their currency.";
  return el("div.rates.soft", el("p", sideTag(side), lead), el("ul", run.steps.filter((step) => step.price).map(line)));
}

function drawRun(run, side) {
  const total = (key) => sum(run.steps, (step) => step[key] ?? 0);
  const lost = (key) => sum(run.steps, (step) => (step.inner ? 0 : step[key])); // a block counts its steps' rows too
  const [tone, status] = STATUS[run.status] ?? ["waiting", run.status];
  const unpriced = run.steps.some((step) => step.model && step.cost === null);
  const figure = (label, value, unit) => el("div", el("dt", label), el("dd", value), unit && el("dd.unit", unit));
  return el(
    "div.run",
    el("p.about", sideTag(side), el(`span.ending.${tone}`, status), el("span.soft", `${run.input_file} → ${run.folder}`)),
    run.error && el("p.notice.failed", run.error),
    run.notes.map((note) => el("p.notice", note)),
    el(
      "dl.figures",
      figure("Rows in", count(run.input_rows)),
      figure("Rows out", count(run.steps.findLast((step) => !step.inner).rows_out)),
      figure("Dropped", count(lost("dropped"))),
      figure("Failed", count(lost("failed"))),
      figure("Tokens", count(total("prompt_tokens") + total("completion_tokens"))),
      PRICED && figure(unpriced ? "Cost of priced steps" : "Cost", money(total("cost")), "in the currency of the prices"),
    ),
  );
}

function stepRow(step, side, widest, isFirst) {
  const cell = (value, text = count(value)) => el(value ? "td" : "td.zero", text);
  const ofModel = (value) => (step.model || value ? cell(value) : el("td"));
  const link = (outcome) => {
    const test = (timeline) => timeline.outcome === outcome && isIn(timeline.step, step, DATA.runs[side]);
    const onclick = rowsOf(ofSide(side, `${outcome} in ${step.name}`), onSide(side, test));
    return step[outcome] ? el("td", el(`button.link.${outcome}`, { onclick }, count(step[outcome]))) : cell(0);
  };
  const waiting = step.rows_in - step.passed - step.dropped - step.failed;
  const parts = Object.entries({ passed: step.passed, dropped: step.dropped, failed: step.failed, waiting })
    .filter(([, rows]) => rows > 0)
    .map(([name, rows]) => sized(el(`i.${name}`, { title: `${count(rows)} ${name}` }), "width", rows / widest));
  return el(
    isFirst ? "tr" : "tr.second",
    el("th", { scope: "row" }, el("b", sideTag(side), step.label), el("small", about(step))),
    el("td.wide", el("div.funnel", parts)),
    cell(step.rows_in),
    cell(step.passed),
    link("dropped"),
    link("failed"),
    cell(step.rows_out),
    ofModel(step.requests + step.cached),
    ofModel(step.cached),
    ofModel(step.truncated),
    ofModel(step.prompt_tokens),
    ofModel(step.completion_tokens),
    PRICED && (step.cost === null ? el("td.zero", step.model && "no price") : cell(step.cost, money(step.cost))),
  );
}

function drawSteps() {
  const steps = DATA.runs.flatMap((run) => run.steps);
  const widest = Math.max(1, ...steps.map((step) => step.rows_in));
  const rows = [...new Set(steps.map((step) => step.name))].flatMap((name) =>
    DATA.runs
      .flatMap((run, side) => run.steps.filter((step) => step.name === name).map((step) => [step, side]))
      .map(([step, side], n) => stepRow(step, side, widest, n === 0)),
  );
  const names = ["Step", "Funnel", "In", "Passed", "Dropped", "Failed", "Out", "Replies", "Cached", "Cut", "Tokens in", "Tokens out"];
  put(
    byId("steps"),
    table([...names, "Cost"].slice(0, PRICED ? undefined : -1), rows),
    DATA.runs.flatMap((run, side) => run.samples.map((line) => el("p.about", sideTag(side), line))),
    DATA.runs.map((run, side) => run.steps.some((step) => step.cost !== null) && drawRates(run, side)),
    steps.some((step) => step.cached) &&
      el("p.soft", `Tokens${PRICED ? " and cost" : ""} cover every reply that the run used, cached ones too.`),
  );
}

function tallyLine(rows, most, tone, onclick, ...content) {
  const bar = el("span.meter", sized(el(`i.${tone}`), "width", rows / most));
  return el("button.tally", { onclick }, el("b", count(rows)), bar, content);
}

function drawChanges() {
  const { fields, changes } = DATA.comparison;
  const rowsIn = (kind) => sum(changes, (change) => (change.kind === kind ? change.rows : 0));
  const most = Math.max(...Object.keys(CHANGES).map(rowsIn));
  const ofKind = (kind) => {
    const own = changes.filter((change) => change.kind === kind).sort((a, b) => b.rows - a.rows);
    const tone = kind === "same" ? "waiting" : "accent";
    const lines = own.map((change) => {
      const { endings, rows } = change;
      const [a, b] = endings.map((ending) => (ending ? endingText(ending) : "absent"));
      const onclick = rowsOf(`A ${a}, B ${b}`, (row) => changeOf(row) === change);
      const sides = endings.map((ending, side) => el("span", sideTag(side), endingTag(ending)));
      const detail = kind === "outcome" && a === b && el("span.soft", "but other rows made from it ended differently");
      const where = el("span.where", own.length > 1 ? el("span.soft.part", "of these") : CHANGES[kind]);
      return tallyLine(rows, most, tone, onclick, where, el("span.what.about", sides, detail));
    });
    const all = rowsOf(CHANGES[kind], (row) => changeOf(row).kind === kind);
    return [own.length > 1 && tallyLine(rowsIn(kind), most, tone, all, el("span.where", CHANGES[kind]), el("span.what.soft", "in all")), lines];
  };
  const lines = Object.keys(CHANGES).map(ofKind);
  const how = fields.length
    ? `Input rows are matched by their ${fields.length > 1 ? "fields" : "field"} ${fields.join(", ")}, and by an id of their own if they have one. Equal rows count as one.`
    : "Rows are matched by id alone, because the runs have no known input field in common. Ids that come from the position shift if the input is edited.";
  put(byId("changes"), el("div.card", lines), el("p.soft", how)).hidden = false;
}

function drawReasons() {
  const reasons = DATA.runs.flatMap((run, side) => run.reasons.map((reason) => ({ ...reason, side })));
  reasons.sort((a, b) => !a.reason - !b.reason || b.rows - a.rows);
  const most = Math.max(...reasons.map((reason) => reason.rows));
  const lines = reasons.map((reason) => {
    const { step, outcome, side } = reason;
    const listed = reasons.filter((r) => r.step === step && r.outcome === outcome && r.side === side).map((r) => r.reason);
    const test = (timeline) =>
      timeline.step === step &&
      timeline.outcome === outcome &&
      (reason.reason ? timeline.reason === reason.reason : !listed.includes(timeline.reason));
    const onclick = rowsOf(ofSide(side, `${endingText(reason)}: ${reason.example}`), onSide(side, test));
    const what = el("span.what", reason.example);
    return tallyLine(reason.rows, most, outcome, onclick, el("span.where", sideTag(side), endingTag(reason)), what);
  });
  put(byId("reasons"), el("div.card", lines)).hidden = !lines.length;
}
