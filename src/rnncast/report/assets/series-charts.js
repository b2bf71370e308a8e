"use strict";
// The charts of the selected series.

const [TEXT_COLOR, GREY, BLUE] = ["#26303d", "#8b94a1", "#2160c4"];
const COMPONENT_COLORS = ["#5aa9dc", "#d9730d", "#12917a", "#b04a9e", "#c23b3b", "#8a6d1f", "#6a55c9"];
// Coloured by column index, so consistently across series. Columns 0 and 1 are the forecast and base.
const getComponentColor = ({ index }) => (index ? COMPONENT_COLORS[index - 2] ?? `hsl(${(index * 137.5) % 360}, 50%, ${35 + (index % 3) * 12}%)` : GREY);
const getTimestamp = (time) => (time === null ? null : payload.times[time]);
// Drag-to-zoom would block touch scrolling.
const dragmode = matchMedia("(any-pointer: coarse)").matches ? false : "zoom";

// Returns the row indices of each forecast in `table`. Consecutive one-step forecasts form one segment.
function splitSegments(table) {
  const segments = [];
  table.times.forEach((_, row) => {
    const isConsecutive = payload.horizon === 1 && table.times[row] === table.times[row - 1] + 1;
    if (!row || (!isConsecutive && table.cutoffs?.[row] !== table.cutoffs?.[row - 1])) segments.push([]);
    segments.at(-1).push(row);
  });
  return segments;
}

function buildLineTrace(name, times, y, style) {
  // An isolated point has no line segment, so it needs a marker.
  const isIsolated = (value, index) => value !== null && (y[index - 1] ?? null) === null && (y[index + 1] ?? null) === null;
  const size = y.map((value, index) => (isIsolated(value, index) ? 7 : 0));
  const markers = size.some(Boolean) ? { mode: "lines+markers", marker: { size, opacity: 1 }, cliponaxis: false } : { mode: "lines" };
  return { name: escapeLabel(name), x: times.map(getTimestamp), y, line: { width: 2, ...style }, hoverinfo: "skip", ...markers };
}

function buildTableTraces(table) {
  const segments = splitSegments(table);
  const joinWithGaps = (values) => segments.flatMap((rows) => [...rows.map((row) => values[row]), null]);
  const buildOutline = (lower, upper) =>
    segments.flatMap((rows) => [...rows.map((row) => lower[row]), ...rows.map((row) => upper[row]).reverse(), null]);
  return table.lines.flatMap(({ column, bands, style: { hidden, ...style } }) => {
    const { name, values } = table.columns[column];
    const legendgroup = `${table.kind} ${column}`;
    const shading = bands.map(({ level, low }) => ({
      name: `${level}% interval`,
      x: buildOutline(table.times, table.times).map(getTimestamp),
      y: buildOutline(table.columns[low].values, table.columns[low + 1].values),
      mode: "lines",
      fill: "toself",
      fillcolor: style.color,
      opacity: 0.14,
      // A one-step band has no area, so it is drawn as a thick outline.
      line: { color: style.color, width: segments[0].length === 1 ? 10 : 0 },
      legendgroup,
      showlegend: false,
      hoverinfo: "skip",
    }));
    const visible = hidden ? "legendonly" : true;
    return [...shading, { ...buildLineTrace(name, joinWithGaps(table.times), joinWithGaps(values), style), legendgroup, visible }];
  });
}

// Plotly's unified tooltip takes each trace's nearest point, which may have another date. Instead,
// one invisible trace has a point at every time, with the text for that time only.
function buildTooltipTrace(entries) {
  const linesByTime = new Map();
  for (const [time, text] of entries) linesByTime.set(time, [...(linesByTime.get(time) ?? []), text]);
  const times = [...linesByTime.keys()].sort((a, b) => a - b);
  return {
    x: times.map(getTimestamp),
    y: times.map(() => 0),
    yaxis: "y2",
    text: times.map((time) => linesByTime.get(time).join("<br>")),
    hovertemplate: "%{text}<extra></extra>",
    mode: "none",
    showlegend: false,
  };
}

// With few times, Plotly would add ticks finer than the data's frequency, down to milliseconds.
function buildTimeAxis(times, periods) {
  const distinct = [...new Set(times)].sort((a, b) => a - b);
  if (!periods && distinct.length > 7) return { ...payload.axis };
  const ticks = distinct.filter((_, index) => index % Math.ceil(distinct.length / (innerWidth < 600 ? 3 : 6)) === 0);
  const labels = periods ? { ticktext: ticks.map((time) => periods.names[time]) } : { tickformat: payload.axis.hoverformat };
  const title = periods && { unifiedhovertitle: { text: periods.description } };
  return { ...payload.axis, tickvals: ticks.map(getTimestamp), ...labels, ...title };
}

function buildLayout(height, overrides) {
  const yaxis2 = { overlaying: "y", visible: false, fixedrange: true };
  return { height, yaxis2, hoverdistance: -1, margin: { l: 52 }, showlegend: true, ...overrides };
}

function* iterTooltipEntries(actual, tables) {
  const formatValue = createFormatter(actual.values);
  for (const [step, time] of actual.times.entries()) {
    if (tables[0].periods) yield [time, tables[0].periods.names[time]];
    yield [time, `Actual: ${formatValue(actual.values[step])}`];
  }
  for (const { times, columns, lines } of tables) {
    const formatValue = createFormatter(columns.flatMap((column) => column.values));
    for (const [row, time] of times.entries()) {
      const formatColumn = (column) => formatValue(columns[column].values[row]);
      for (const { column, bands } of lines) {
        yield [time, `${escapeLabel(columns[column].name)}: ${formatColumn(column)}`];
        for (const { level, low } of bands) yield [time, `  ${level}%: ${formatColumn(low)} to ${formatColumn(low + 1)}`];
      }
    }
  }
}

// Returns the range of all `requiredValues`, and of `olderValues` without their outliers.
function computeTrimmedRange(requiredValues, olderValues) {
  const sorted = olderValues.filter((value) => value !== null).sort((a, b) => a - b);
  const trimCount = sorted.length < 8 ? 0 : Math.ceil(sorted.length / 50);
  const [low, high] = computeExtent([...requiredValues, ...sorted.slice(trimCount, sorted.length - trimCount)]);
  const tolerance = 2 * (high - low) || Infinity;
  return computeExtent([low, high, ...sorted.filter((value) => value >= low - tolerance && value <= high + tolerance)]);
}

// Returns the initial view: the end of a long history, with a y range that suits the forecast.
function computeInitialView(actual, tables) {
  const [first, last] = computeExtent(tables.flatMap((table) => table.times));
  const stepsBeforeForecast = actual.times.filter((time) => time < first).length;
  const span = Math.max(2 * payload.horizon, innerWidth < 600 ? 60 : 120);
  let start = Math.min(actual.times.length - span, stepsBeforeForecast - payload.horizon);
  if (start < actual.times.length / 5) start = 0;
  const recent = Math.max(Math.min(stepsBeforeForecast, actual.times.length - 3), 0);
  const plottedValues = tables.flatMap(({ lines, columns }) =>
    lines.flatMap(({ column, bands, style }) => (style.hidden ? [] : [column, ...bands.flatMap(({ low }) => [low, low + 1])]))
      .flatMap((column) => columns[column].values));
  const [low, high] = computeTrimmedRange([...plottedValues, ...actual.values.slice(recent)], actual.values.slice(start, recent));
  const isOutlier = (value, step) => step >= start && value !== null && (value < low || value > high);
  const outlierSteps = actual.values.flatMap((value, step) => (isOutlier(value, step) ? [step] : []));
  return { start, last, low, high, outlierSteps };
}

function drawHistory(history, tables, showFullHistory) {
  // Temporal aggregates have no history; their table's first column holds the actual values.
  const actual = history.times.length ? history : { times: tables[0].times, values: tables[0].columns[0].values };
  const style = { color: TEXT_COLOR, width: showFullHistory && actual.times.length > 500 ? 1 : 1.5 };
  const data = [...tables.flatMap(buildTableTraces), { ...buildLineTrace("Actual", actual.times, actual.values, style), legendrank: 1 }];
  const [xaxis, yaxis] = [buildTimeAxis([...actual.times, ...tables.flatMap(({ times }) => times)], tables[0].periods), { fixedrange: true }];
  const { start, last, low, high, outlierSteps } = computeInitialView(actual, tables);
  if (!showFullHistory && (start || outlierSteps.length)) {
    const margin = 0.06 * (high - low || Math.abs(high) || 1);
    yaxis.range = [low - margin, high + margin];
    if (start) xaxis.range = [getTimestamp(actual.times[start]), getTimestamp(last)];
    const above = outlierSteps.map((step) => actual.values[step] > high);
    data.push({
      name: "Off the scale",
      x: outlierSteps.map((step) => getTimestamp(actual.times[step])),
      y: above.map((isAbove) => (isAbove ? high + margin / 2 : low - margin / 2)),
      mode: "markers",
      marker: { color: "#c23b3b", size: 9, symbol: above.map((isAbove) => (isAbove ? "triangle-up" : "triangle-down")) },
      hoverinfo: "skip",
    });
  }
  data.push(buildTooltipTrace(iterTooltipEntries(actual, tables)));
  const hasForecast = tables.some((table) => table.kind === "forecast");
  const cutoffs = hasForecast ? [history.times.at(-1)] : [...new Set(history.times.length ? tables[0].cutoffs : [])];
  const shapes = (cutoffs.length > 12 ? [] : cutoffs).map(getTimestamp).map((x) => (
    { type: "line", yref: "paper", y0: 0, y1: 1, x0: x, x1: x, layer: "below", line: { color: GREY, width: 1, dash: "dot" } }
  ));
  drawFigure(getElement("history"), { data, layout: buildLayout(340, { xaxis, yaxis, shapes, dragmode }) });
  getElement("cropped").hidden = !start && !outlierSteps.length;
}

// Component bars are stacked upward and downward from the base, and sum to the forecast.
function drawComponents({ times, columns: [forecast, base, ...components] }) {
  const sumAbsolute = ({ values }) => values.reduce((sum, value) => sum + Math.abs(value), 0);
  const largest = [...components].sort((a, b) => sumAbsolute(b) - sumAbsolute(a)).slice(0, COMPONENT_COLORS.length);
  const rest = components.filter((component) => !largest.includes(component));
  const other = { name: "Other", values: times.map((_, row) => rest.reduce((sum, component) => sum + component.values[row], 0)) };
  const [tops, bottoms] = [[...base.values], [...base.values]];
  const bars = [...components.filter((component) => largest.includes(component)), ...(rest.length ? [other] : [])].map((component) => ({
    type: "bar",
    name: escapeLabel(component.name),
    x: times.map(getTimestamp),
    y: component.values.map((value) => value || null),
    base: component.values.map((value, row) => ((value > 0 ? tops : bottoms)[row] += value) - value),
    marker: { color: getComponentColor(component), line: { width: 0 } },
    hoverinfo: "skip",
  }));
  const formatValue = createFormatter(forecast.values.concat(base.values));
  const tooltipEntries = times.flatMap((time, row) =>
    [base, ...components.filter((component) => component.values[row]), forecast].map(({ name, values }) => (
      [time, `${escapeLabel(name)}: ${formatValue(values[row])}`]
    )));
  const lines = [buildLineTrace("Base", times, base.values, { color: TEXT_COLOR, width: 1.5 }), buildLineTrace("Forecast", times, forecast.values, { color: BLUE, width: 1 })];
  const data = [...lines, ...bars, buildTooltipTrace(tooltipEntries)];
  const axes = { xaxis: { ...buildTimeAxis(times), fixedrange: true }, yaxis: { fixedrange: true } };
  drawFigure(getElement("parts"), { data, layout: buildLayout(260 + (innerWidth < 600 ? 10 * bars.length : 0), { ...axes, barmode: "overlay", dragmode: false }) });
}
