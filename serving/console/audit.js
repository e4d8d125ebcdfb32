import { download, getJson } from "./api.js";
import { renderDecisionTable } from "./decisions.js";
import {
  asyncRegion,
  button,
  card,
  field,
  form,
  formatTime,
  h,
  row,
  submitButton,
  table,
} from "./dom.js";

const PAGE_SIZE = 25;
const EXPORT_ONLY_KEYS = ["folders", "space"];
const EVENTS =
  "calibration enrolment erasure export liveness promotion removal restore review revocation token tombstone undo";

export function renderAuditPage(user) {
  const timeInput = { type: "datetime-local" };
  const filters = [
    field("Person", "name"),
    field("Camera", "camera"),
    field("From", "since", timeInput),
    field("Until", "until", timeInput),
  ];
  const options = EVENTS.split(" ").map((event) => h("option", {}, event));
  const eventSelect = h("select", { name: "event" }, h("option", { value: "" }, "any"), options);
  const logFilters = [h("label", {}, "Event", eventSelect), field("Subject's id", "subject")];
  const renderDecisions = (rows) => renderDecisionTable(rows, "No decision matches.");
  return [
    card("Decisions", renderSearch("decisions", "decisions", "changed", filters, renderDecisions)),
    user.hasRole("auditor") &&
      card("Log", renderSearch("log", "entries", "number", logFilters, renderLogTable)),
  ];
}

/** `rowsKey` is the response field that has the rows, and `cursorField` the rows' sort key. */
function renderSearch(route, rowsKey, cursorField, filters, renderRows) {
  let before;
  const readQuery = () => {
    const entries = [...new FormData(filterForm)].map(([name, value]) => {
      const isTime = value && filterForm.elements[name].type === "datetime-local";
      return [name, isTime ? new Date(value).toISOString() : value.trim()];
    });
    return Object.fromEntries(entries);
  };
  const loadPage = async (cursor) => {
    before = cursor;
    await results.reload();
  };
  const exportCsv = () => download(`${route}.csv`, "GET", `/${route}.csv`, { query: readQuery() });
  const filterForm = form(
    () => loadPage(),
    row(filters, submitButton("Search"), button("Export CSV", exportCsv)),
  );
  const results = asyncRegion(async () => {
    const rows = (await getJson(`/${route}`, { ...readQuery(), before, limit: PAGE_SIZE }))[
      rowsKey
    ];
    const renderPageButton = (label, cursor) =>
      button(label, () =>
        loadPage(cursor).then(() => results.querySelector(".row button")?.focus()),
      );
    const olderButton =
      rows.length === PAGE_SIZE && renderPageButton("Older", rows.at(-1)[cursorField]);
    return [h("p"), renderRows(rows), row(olderButton, before && renderPageButton("Latest"))];
  });
  return [filterForm, results];
}

function renderLogTable(entries) {
  const rows = entries.map(({ number, event, subject, entry: { at, by, ...rest } }) => {
    const details = Object.entries(rest).filter(
      ([key, value]) => value != null && !EXPORT_ONLY_KEYS.includes(key),
    );
    const text = details.map(([key, value]) => `${key}: ${value}`).join("; ");
    return [number, formatTime(at), event, h("code", {}, subject), by, text];
  });
  return table(["No.", "When", "Event", "Subject", "By", "Details"], rows, "No entry matches.");
}
