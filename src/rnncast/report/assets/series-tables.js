"use strict";
// The selected series' value tables, with copy and CSV download.

const openStateByTitle = new Map(); // the user's choice persists across series
const hasTimeOfDay = payload.times.some((time) => String(time).includes("T"));

// Returns the table's time columns as text. The payload stores midnight as a bare date.
// `usePeriodNames` shows periods by name, for display; exports use dates.
function buildTimeColumns({ times, cutoffs, periods }, usePeriodNames) {
  const formatTime = (time, midnight = hasTimeOfDay ? "00:00" : "") => {
    const [day, clock = midnight] = String(payload.times[time]).split("T");
    return `${day} ${clock}`.trim();
  };
  const columns = [{ name: payload.axis.type === "date" ? "Date" : "Step", values: times.map((time) => formatTime(time, periods ? "" : undefined)) }];
  if (periods && usePeriodNames) columns[0] = { name: "Period", values: times.map((time) => periods.names[time]) };
  return cutoffs ? [...columns, { name: "Cut-off", values: cutoffs.map((time) => formatTime(time)) }] : columns;
}

function formatDelimited(label, table, separator) {
  // Escape text that a spreadsheet would evaluate as a formula.
  const escapeCell = (text) => {
    const escaped = text.replace(/^(?='*[-=+@\t\r])/, "'");
    return /[",\t\r\n]/.test(escaped) ? `"${escaped.replaceAll('"', '""')}"` : escaped;
  };
  const series = { name: "Series", values: table.times.map(() => escapeCell(label)) };
  const columns = [series, ...buildTimeColumns(table), ...table.columns];
  const rows = table.times.map((_, row) => columns.map(({ values }) => values[row] ?? ""));
  return [columns.map(({ name }) => escapeCell(name)), ...rows].map((row) => `${row.join(separator)}\n`).join("");
}

function downloadCsv(label, table) {
  // The byte order mark makes Excel decode the file as UTF-8.
  const file = new Blob(["\ufeff", formatDelimited(label, table, ",")], { type: "text/csv" });
  const name = `${label} ${table.title}`.replace(/[^\p{L}\p{N}]+/gu, "-").slice(-100);
  const link = Object.assign(createElement("a"), { href: URL.createObjectURL(file), download: `${name}.csv` });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

async function copyToClipboard(label, table, button) {
  try {
    await navigator.clipboard.writeText(formatDelimited(label, table, "\t"));
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(button.closest("details").querySelector("table"));
    button.textContent = "Selected: now press copy";
  }
}

function buildTableElement(table) {
  const formatValue = createFormatter(table.columns.flatMap(({ values }) => values));
  const valueColumns = table.columns.map(({ name, values }) => ({ name, values: values.map(areIntegers(values) ? createFormatter(values) : formatValue) }));
  const [columns, tableElement] = [[...buildTimeColumns(table, true), ...valueColumns], createElement("table")];
  tableElement.createTHead().insertRow().append(...columns.map(({ name }) => Object.assign(createElement("th", name), { scope: "col" })));
  const body = tableElement.createTBody();
  table.times.forEach((_, row) => {
    body.appendChild(createElement("tr")).append(...columns.map(({ values }) => createElement("td", values[row])));
  });
  return tableElement;
}

function buildTablePanel(label, table, index) {
  const [panel, summary, tools, region] = [createElement("details"), createElement("summary", table.title), createElement("div"), createElement("div")];
  const [copyButton, downloadButton] = [createElement("button", "Copy"), createElement("button", "Download CSV")];
  copyButton.addEventListener("click", () => copyToClipboard(label, table, copyButton));
  downloadButton.addEventListener("click", () => downloadCsv(label, table));
  tools.className = "tools";
  tools.append(Object.assign(createElement("p", table.caption), { className: "caption" }), copyButton, downloadButton);
  Object.assign(region, { className: "scroll", tabIndex: 0, role: "region", ariaLabel: `${table.title} of ${label}` });
  panel.append(summary, tools, region);
  const renderTable = () => {
    if (!panel.open || region.firstChild) return;
    region.append(buildTableElement(table));
    addScrollHint(region);
  };
  panel.open = openStateByTitle.get(table.title) ?? index === 0;
  summary.addEventListener("click", () => openStateByTitle.set(table.title, !panel.open));
  panel.addEventListener("toggle", renderTable);
  renderTable();
  return panel;
}

function showTables(label, tables) {
  getElement("tables").replaceChildren(...tables.map((table, index) => buildTablePanel(label, table, index)));
}
