"use strict";

const template = JSON.parse(document.getElementById("theme").textContent);
// No mode bar: it has a button that uploads the chart.
const config = { responsive: true, displayModeBar: false, doubleClick: "autosize" };

function drawFigure(element, figure) {
  // Plotly mutates its input with zoom state and axis ranges.
  const { data, layout } = structuredClone(figure);
  element.style.height = `${layout.height}px`;
  return Plotly.react(element, data, { ...layout, template }, config);
}

// A chart keeps the width that it was drawn at, and a printed table cannot scroll.
const PRINT_WIDTH = 690; // pixels, as in page.css
function resizeForPrint(isPrinting) {
  for (const chart of document.querySelectorAll(".js-plotly-plot")) {
    Plotly.relayout(chart, { width: isPrinting ? PRINT_WIDTH : null, autosize: !isPrinting });
  }
  for (const table of document.querySelectorAll("table")) {
    table.style.cssText = "width: min-content";
    const zoom = (PRINT_WIDTH - 10) / table.offsetWidth;
    table.style.cssText = isPrinting && zoom < 1 ? `zoom: ${zoom}` : "";
  }
  for (const notes of document.querySelectorAll(".notes")) notes.open ||= isPrinting;
}
addEventListener("beforeprint", () => resizeForPrint(true));
addEventListener("afterprint", () => resizeForPrint(false));

// Mobile browsers hide scroll bars, so an overflowing table gets a visible hint.
function addScrollHint(box) {
  const hint = Object.assign(document.createElement("p"), { className: "scroll-hint", textContent: "Scroll sideways for more columns →" });
  const update = () => {
    hint.hidden = box.scrollWidth <= box.clientWidth + 1;
    box.classList.toggle("overflowing", box.scrollWidth - box.scrollLeft > box.clientWidth + 1);
  };
  box.before(hint);
  box.addEventListener("scroll", update);
  const observer = new ResizeObserver(update);
  for (const target of [box, box.firstElementChild]) observer.observe(target);
  update();
}
document.querySelectorAll(".scroll, .rows").forEach(addScrollHint);

// Yield between charts, so that a long page stays responsive while they are drawn.
(async () => {
  for (const element of document.querySelectorAll(".chart")) {
    await new Promise((resolve) => setTimeout(resolve));
    await drawFigure(element, JSON.parse(element.nextElementSibling.textContent));
  }
  document.body.dataset.drawn = "all";
})();
