"use strict";
// The series list: search, sorting, pagination and deep links.

const PAGE_SIZE = 50;
const LINK_PREFIX = "#series=";
const compareLabels = new Intl.Collator(undefined, { numeric: true }).compare;
const compactFormat = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const formatCount = (number) => number.toLocaleString("en");
const allSeries = [...payload.labels.keys()];
let listedSeries = allSeries;
let pageStart = 0; // the index in `listedSeries` of the top row
let selectedSeries = null;
let sorting = null; // null keeps the payload's order, with flagged series first
let searchIndex = null; // normalized labels and reasons, built on the first search

// Letters that Unicode normalization does not reduce to a base letter.
const ASCII_EQUIVALENTS = { ø: "o", ł: "l", đ: "d", ð: "d", ħ: "h", ı: "i", ß: "ss", æ: "ae", œ: "oe", ς: "σ" };
const normalizeText = (text) =>
  text.normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "").replace(/[^ -~]/g, (character) => ASCII_EQUIVALENTS[character] ?? character);

function buildRow(series) {
  const [row, reasons] = [createElement("tr"), getReasons(series)];
  row.insertCell().append(createElement("span", payload.labels[series]));
  if (reasons.length) {
    const overflowText = reasons.length > 1 ? ` +${reasons.length - 1}` : "";
    row.cells[0].append(createElement("small", reasons[0].split(": ")[0] + overflowText));
  }
  for (const scores of payload.scores) row.insertCell().textContent = Number.isNaN(scores[series]) ? "–" : compactFormat.format(scores[series]);
  row.addEventListener("click", () => selectSeries(series));
  return row;
}

function showPage(start) {
  pageStart = start;
  const pageSeries = listedSeries.slice(pageStart, pageStart + PAGE_SIZE);
  getElement("rows").replaceChildren(...pageSeries.map(buildRow));
  getElement("rows").closest(".rows").scrollTop = 0;
  getElement("pager").hidden = listedSeries.length <= PAGE_SIZE;
  getElement("range").textContent = `${formatCount(pageStart + 1)} to ${formatCount(pageStart + pageSeries.length)} of ${formatCount(listedSeries.length)}`;
  getElement("previous").disabled = pageStart === 0;
  getElement("next").disabled = pageStart + PAGE_SIZE >= listedSeries.length;
  markSelected();
}

// Roving tabindex: only the selected row, or else the first, is a tab stop.
function markSelected() {
  const rows = [...getElement("rows").rows];
  const current = rows[listedSeries.indexOf(selectedSeries) - pageStart];
  for (const row of rows) {
    row.ariaCurrent = row === current ? "true" : null;
    row.tabIndex = row === (current ?? rows[0]) ? 0 : -1;
  }
  return current;
}

function describeSeries(series, history, tables) {
  const [embeddedLength, length] = [history.times.length, payload.lengths[series]];
  const steps = `${formatCount(length)} step${length === 1 ? "" : "s"} of history.`;
  const historyText = embeddedLength < length ? `This page holds ${formatCount(embeddedLength)} of ${steps}` : steps;
  const sentences = [tables[0].periods ? `The ${tables[0].periods.description}.` : length ? historyText : "No history yet."];
  for (const { lines, columns } of tables) {
    for (const { column, bands } of lines.filter((line) => line.bands.length)) {
      const modelText = lines.length > 1 ? `, by ${columns[column].name}` : "";
      sentences.push(`Shading shows where ${bands.map(({ level }) => `${level}%`).join(" and ")} of values should fall${modelText}.`);
      const [{ low }] = bands;
      if (columns[column].values.some((value, row) => value > columns[low + 1].values[row])) {
        sentences.push("The forecast is a mean. It lies above the interval where a small chance of a much larger value lifts it.");
      }
    }
  }
  return sentences.join(" ");
}

function buildDonorLinks(series) {
  const nodes = (payload.donors[series] ?? []).flatMap(([name, weight], index) => [
    index ? ", " : "It has a short history, and is forecast from the donor series ",
    payload.labels.includes(name) ? Object.assign(createElement("a", name), { href: LINK_PREFIX + encodeURIComponent(name) }) : name,
    ` (${Math.round(100 * weight)}%)`,
  ]);
  return nodes.length ? [...nodes, "."] : [];
}

function showSeries(series) {
  selectedSeries = series;
  markSelected();
  getElement("selected").hidden = series === null;
  Object.assign(getElement("no-match"), { hidden: series !== null, textContent: "No series on this page matches." });
  if (series === null) return ["history", "parts"].forEach((id) => Plotly.purge(id));
  const [label, history, tables] = [payload.labels[series], getHistory(series), getTables(series)];
  const plottedTables = tables.filter(({ kind }) => kind === "past" || kind === "forecast").reverse();
  const components = tables.find(({ kind }) => kind === "parts");
  Object.assign(getElement("label"), { textContent: label, href: LINK_PREFIX + encodeURIComponent(label) });
  getElement("about").textContent = describeSeries(series, history, plottedTables);
  getElement("donors").replaceChildren(...buildDonorLinks(series));
  getElement("reasons").replaceChildren(...getReasons(series).map((reason) => createElement("li", reason)));
  drawHistory(history, plottedTables, getElement("full-history").checked);
  getElement("explained").hidden = !payload.tables.some(({ kind }) => kind === "parts");
  getElement("parts").hidden = !components;
  getElement("about-parts").textContent = components
    ? "The base is the level that the model expects. Bars show what the season, events and covariates add or take away."
    : "This page has the parts of only the largest series and those that most need a look. --explain writes them for all.";
  if (components) drawComponents(components);
  showTables(label, tables);
}

// Stores the user's selection in the URL fragment, so that a reload or a shared link restores it.
function selectSeries(series) {
  if (series !== selectedSeries) showSeries(series);
  window.history.replaceState(null, "", series === null ? "#series" : getElement("label").hash);
  updateSectionLinks();
}

// Section links preserve the series in the URL fragment.
function updateSectionLinks() {
  const prefix = location.hash.startsWith(LINK_PREFIX) && selectedSeries !== null ? `${getElement("label").hash}&section=` : "#";
  for (const link of document.querySelectorAll("nav a")) link.href = prefix + (link.dataset.section ??= link.hash.slice(1));
}

function showPageOfSeries(series) {
  const index = listedSeries.indexOf(series);
  if (index < pageStart || index >= pageStart + PAGE_SIZE) showPage(index - (index % PAGE_SIZE));
}

function compareSeries(a, b) {
  const { key, sign } = sorting;
  if (key === "label") return sign * compareLabels(payload.labels[a], payload.labels[b]);
  const [first, second] = [payload.scores[key][a], payload.scores[key][b]];
  return Number.isNaN(first) - Number.isNaN(second) || sign * (first - second);
}

// Returns matches in tiers: exact label, normalized label, one id, whole tokens, substrings, reasons.
function rankMatches(query) {
  searchIndex ??= allSeries.map((series) => [normalizeText(payload.labels[series]), normalizeText(getReasons(series).join(" "))]);
  const [normalizedQuery, tiers] = [normalizeText(query), [[], [], [], [], [], []]];
  const tokens = normalizedQuery.split(/\s+/);
  for (const series of allSeries) {
    const [name, reasons] = searchIndex[series];
    if (!tokens.every((token) => name.includes(token) || reasons.includes(token))) continue;
    const labelTokens = name.split(/[\s/]+/);
    const tierMatches = [payload.labels[series] === query, name === normalizedQuery, name.split(" / ").includes(normalizedQuery)];
    tierMatches.push(tokens.every((token) => labelTokens.includes(token)), tokens.every((token) => name.includes(token)), true);
    tiers[tierMatches.indexOf(true)].push(series);
  }
  return tiers;
}

function updateList() {
  const query = getElement("search").value.trim();
  const tiers = query ? rankMatches(query) : [allSeries];
  // An exact label match bypasses the flagged filter.
  const exact = query ? tiers.splice(0, 2).flat() : [];
  const rest = tiers.flat().filter((series) => !getElement("flagged").checked || payload.reasons[series]);
  listedSeries = [...exact, ...(sorting ? rest.sort(compareSeries) : rest)];
  showPage(0);
}

// A column heading cycles through its default direction, the reverse, and the original order.
function sortBy(button) {
  const key = button.dataset.sort;
  const sign = key === "label" ? 1 : -1;
  if (sorting?.key !== key) sorting = { key, sign };
  else sorting = sorting.sign === sign ? { key, sign: -sign } : null;
  document.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  if (sorting) button.parentElement.ariaSort = sorting.sign > 0 ? "ascending" : "descending";
  updateList();
}

function followLink() {
  if (!location.hash.startsWith(LINK_PREFIX)) return false;
  const parameters = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  const [label, section] = [parameters.get("series"), getElement(parameters.get("section"))];
  const series = payload.labels.indexOf(label);
  if (!section || series !== selectedSeries) {
    getElement("search").value = "";
    getElement("flagged").checked = false;
    updateList();
    if (series >= 0) showPageOfSeries(series);
    showSeries(series >= 0 ? series : null);
    if (series < 0) getElement("no-match").textContent = `This page has no series named “${label}”.`;
    markSelected()?.scrollIntoView({ block: "nearest" });
  }
  const target = section ?? getElement("series");
  target.scrollIntoView();
  // The fragment is no element's id, so the browser would restart the tab order at the top.
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  if (!section) markSelected()?.focus({ preventScroll: true });
  updateSectionLinks();
  return true;
}

for (const button of document.querySelectorAll("[data-sort]")) {
  button.addEventListener("click", () => sortBy(button));
}
for (const id of ["search", "flagged"]) {
  getElement(id).addEventListener("input", () => {
    updateList();
    selectSeries(listedSeries[0] ?? null);
  });
}
getElement("search").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing || !listedSeries.length) return;
  event.preventDefault();
  showPageOfSeries(listedSeries[0]);
  selectSeries(listedSeries[0]);
  markSelected().focus();
  getElement("selected").scrollIntoView({ block: "nearest" });
});
getElement("previous").addEventListener("click", () => showPage(pageStart - PAGE_SIZE));
getElement("next").addEventListener("click", () => showPage(pageStart + PAGE_SIZE));
getElement("full-history").addEventListener("input", () => showSeries(selectedSeries));
getElement("rows").addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0, " ": 0 }[event.key];
  const next = listedSeries[pageStart + event.target.sectionRowIndex + step];
  if (next === undefined) return;
  event.preventDefault();
  showPageOfSeries(next);
  selectSeries(next);
  markSelected().focus();
});
// A link to the current fragment fires no hashchange, but must still scroll to its series.
addEventListener("click", (event) => event.target.hash === location.hash && followLink());
addEventListener("hashchange", followLink);
if (!followLink()) {
  updateList();
  showSeries(0);
}
