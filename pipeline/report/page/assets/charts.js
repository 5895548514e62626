// Histograms. Each bar is a button that shows its rows.

function binLabel(chart, bin) {
  const [low, high] = chart.edges.slice(bin, bin + 2);
  const text = (value) => number(value, 12);
  if (bin === 0 && chart.open_low) return `under ${text(high)}`;
  if (bin === chart.edges.length - 2 && chart.open_high) return `${text(low)} or more`;
  if (!chart.whole) return `${text(low)} to under ${text(high)}`;
  return high - low === 1 ? text(low) : `${text(low)} to ${text(high - 1)}`;
}

function drawAxis(chart) {
  const bins = chart.edges.length - 1;
  const centred = chart.whole && chart.edges[1] - chart.edges[0] === 1;
  const labels = chart.edges.slice(0, bins).map((edge) => number(edge, 12));
  const every = Math.ceil((bins * (Math.max(...labels.map((label) => label.length)) + 2)) / 36);
  const ticks = labels.map((label, n) => n % every === 0 && sized(el("span", label), "left", (n + (centred ? 0.5 : 0)) / bins));
  return el("div.axis", { ariaHidden: "true" }, ticks);
}

function moveAmongBars(event) {
  const next = { ArrowLeft: event.target.previousSibling, ArrowRight: event.target.nextSibling }[event.key];
  if (!next) return;
  event.target.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}

function drawSeries(chart, index, title, series, side, tallest) {
  if (!series) return el("p.soft", sideTag(side), "Not in this run.");
  const isLength = chart.source === "length";
  const [mark, tone] = isLength ? ["cut", "cut"] : ["dropped", "dropped"];
  const units = isLength ? ["reply", "replies"] : ["value"];
  const marked = sum(series.bars, (bar) => bar[1]);
  const facts = [
    counted(series.count, ...units),
    series.count && `median ${number(series.median)}`,
    series.count && `mean ${number(series.mean)}`,
    series.count && `${number(series.low)} to ${number(series.high)}`,
    series.odd && `${count(series.odd)} NaN or too large`,
  ];
  const summary = facts.filter(Boolean).join(" · ");
  const caption = el("span", summary);
  const bars = series.bars.map(([plain, special], bin) => {
    const label = `${binLabel(chart, bin)}: ${counted(plain + special, ...units)}${special ? `, ${count(special)} ${mark}` : ""}`;
    const [tell, untell] = [label, summary].map((text) => () => (caption.textContent = text));
    const test = (timeline) => timeline.bins.includes(`${index}:${bin}`);
    const onclick = rowsOf(ofSide(side, `${title}${chart.step && ` in ${chart.step}`}: ${binLabel(chart, bin)}`), onSide(side, test));
    return el(
      "button.bar",
      { ariaLabel: label, tabIndex: bin ? -1 : 0, onclick, onfocus: tell, onblur: untell, onmouseenter: tell, onmouseleave: untell },
      special && sized(el(`i.${tone}`), "height", special / tallest),
      plain && sized(el("i.accent"), "height", plain / tallest),
    );
  });
  return el(
    "div.series",
    el(
      "div.legend",
      sideTag(side),
      marked && el(`span.ending.${tone}`, `${count(marked)} ${mark} (${percent(marked, series.count)})`),
      el("span.peak", count(tallest)),
    ),
    el("div.bars", { onkeydown: moveAmongBars }, bars),
    drawAxis(chart),
    el("p.soft.facts", caption),
  );
}

function drawCharts() {
  const figures = DATA.charts.map((chart, index) => {
    const title = chart.source === "length" ? "Reply length" : chart.name;
    const about = [chart.step ? `in ${chart.step}` : "where rows ended", chart.source === "length" && "characters"];
    const tallest = Math.max(1, ...chart.sides.flatMap((series) => series?.bars.map((bar) => sum(bar)) ?? []));
    return el(
      "figure.card",
      el("figcaption", el("b", title), " ", el("span.soft", about.filter(Boolean).join(", "))),
      chart.sides.map((series, side) => drawSeries(chart, index, title, series, side, tallest)),
    );
  });
  const note = DATA.charts_left_out && el("p.soft", `${counted(DATA.charts_left_out, "more field")} with numbers found no room.`);
  put(byId("charts"), el("div.grid", figures), note).hidden = !figures.length;
  document.querySelector('nav a[href="#charts"]').hidden = !figures.length;
}
