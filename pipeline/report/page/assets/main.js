// Draw the page.

const title = [...new Set(DATA.runs.map((run) => run.task))].join(" and ");
byId("title").textContent = title;
document.title = `${title} · Stepmill report`;
document.body.classList.toggle("comparing", COMPARING);

byId("theme").onclick = () => {
  const root = document.documentElement.style;
  const isDark = root.colorScheme ? root.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.colorScheme = isDark ? "light" : "dark";
};

// The address holds the state of the list, so these links leave it alone.
for (const link of document.querySelectorAll("nav a")) {
  link.onclick = (event) => {
    event.preventDefault();
    byId(link.hash.slice(1)).scrollIntoView();
  };
}

put(byId("runs"), DATA.runs.map(drawRun));
drawSteps();
drawMeasures();
drawReviews();
if (COMPARING) drawChanges();
drawReasons();
drawCharts();
drawRows();
