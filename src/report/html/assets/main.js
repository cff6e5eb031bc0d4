// Sets the theme, and draws each figure from the JSON inside it.

const themeButton = document.getElementById("theme");
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  themeButton.textContent = isDark ? "Light theme" : "Dark theme";
  document.dispatchEvent(new Event("themechange"));
}
setTheme(prefersDark.matches);
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
themeButton.addEventListener("click", () => setTheme(document.documentElement.dataset.theme !== "dark"));
themeButton.hidden = false;

const CHARTS = { stack: drawStack, plot: drawPlot, matrix: drawMatrix, timeline: drawTimeline };
for (const figure of document.querySelectorAll("figure")) {
  try {
    figure.hidden = false;
    CHARTS[figure.dataset.chart](figure, JSON.parse(figure.querySelector("script").textContent));
  } catch (error) {
    figure.append(html("p", { class: "warning" }, "This chart could not be drawn."));
    reportError(error);
  }
}
