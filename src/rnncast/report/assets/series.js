"use strict";
// Decodes the payload of report/explorer.py. A series is identified by its index in `payload.labels`.

const getElement = (id) => document.getElementById(id);
const ARRAY_TYPES = { u2: Uint16Array, u4: Uint32Array, f4: Float32Array, f8: Float64Array };

function unpackArray(key, value) {
  if (!value?.bytes && value?.bytes !== "") return value;
  const text = atob(value.bytes);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new ARRAY_TYPES[value.kind](bytes.buffer);
}

const payload = JSON.parse(getElement("series-data").textContent, unpackArray);
for (const table of [payload.history, ...payload.tables]) {
  table.offsets = [0];
  table.counts.forEach((count, series) => table.offsets.push(table.offsets[series] + count));
}

const sliceSeries = (table, array, series) => Array.from(array.subarray(table.offsets[series], table.offsets[series + 1]));
const getReasons = (series) => (payload.reasons[series] ?? []).map((code) => payload.messages[code]);

// Returns the series' values at their stored precision, with null where one is missing.
function getValues(table, array, series) {
  const digits = array instanceof Float32Array ? 8 : 15;
  const roundToStoredPrecision = (value) => {
    const rounded = Number(value.toPrecision(digits - 1));
    return digits === 8 && Math.fround(rounded) === value ? rounded : Number(value.toPrecision(digits));
  };
  return sliceSeries(table, array, series).map((value) => (Number.isFinite(value) ? roundToStoredPrecision(value) : null));
}

// Times are indices into `payload.times`.
function getHistory(series) {
  const values = getValues(payload.history, payload.history.values, series);
  return { times: values.map((_, step) => payload.history.start[series] + step), values };
}

function getTables(series) {
  const tables = payload.tables.filter((table) => table.counts[series]);
  return tables.map((table) => {
    const columns = table.columns.map(({ name, values }, index) => ({ name, index, values: getValues(table, values, series) }));
    return {
      ...table,
      times: sliceSeries(table, table.times, series),
      cutoffs: table.cutoffs && sliceSeries(table, table.cutoffs, series),
      // Most events affect only some series, so drop the components that are all zero.
      columns: columns.filter(({ values }, index) => table.kind !== "parts" || index < 2 || values.some(Boolean)),
    };
  });
}

function computeExtent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (value !== null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return [low, high];
}

const areIntegers = (values) => values.every((value) => value === null || Number.isInteger(value));

// Returns a number formatter with enough decimals to distinguish `values`, and none for integers.
function createFormatter(values) {
  const [low, high] = computeExtent(values);
  const scale = Math.min(high - low || Infinity, Math.max(-low, high)) || 1;
  const digits = areIntegers(values) ? 0 : Math.max(3 - Math.floor(Math.log10(scale)), 0);
  const style = digits > 8 || scale > 1e15
    ? { notation: "scientific", maximumSignificantDigits: 6 }
    : { minimumFractionDigits: digits, maximumFractionDigits: digits };
  const { format } = new Intl.NumberFormat("en", { ...style, signDisplay: "negative" });
  return (value) => (value === null ? "–" : format(value));
}

// Labels and messages reach the page only through these two functions, which treat them as text.
function createElement(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}
const escapeLabel = (text) => text.replace(/[&<>$]/g, (character) => `&#${character.charCodeAt(0)};`);
