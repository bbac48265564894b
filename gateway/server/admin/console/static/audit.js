// The audit search, with paging and a live view.

import { get } from "./api.js";
import { chart, total } from "./chart.js";
import { fill, h } from "./dom.js";
import { filtersOf } from "./filters.js";
import { liveResults } from "./live.js";
import { asOfNow, buttonLink, heading, table } from "./parts.js";
import { columns, requestRow } from "./request-rows.js";
import { changed, go, here } from "./routes.js";
import { searchForm } from "./search-form.js";
import { empty, loadedCard, pagedRows } from "./states.js";

const PAGE = 50;

function nothing(filters) {
  if (!filters.size)
    return empty(
      "search",
      "No requests yet",
      "Each request that a sandbox sends is recorded here.",
    );
  const wider =
    filters.has("since") && buttonLink("Search all time", here({ since: null, until: null }));
  return empty(
    "search",
    "No requests match",
    "Remove a filter, or use * in a host or a path.",
    wider,
  );
}

async function pagedResults(filters) {
  const read = (after) => get("/v1/audit/requests", changed(filters, { limit: PAGE, after }));
  const render = (request) => requestRow(request, true);
  const { body, button, notes } = await pagedRows(read, render, "Load older");
  const warnings = notes.map((note) => h("p.note.warn", { role: "note" }, note));
  if (!body.rows.length) return [warnings, nothing(filters)];
  return [warnings, table("Requests", columns(true), body), button];
}

// The results report a wrong filter, so the chart only appears when it has something to show.
function histogram(filters) {
  const place = h("div.card", { hidden: true });
  get("/v1/audit/timeline", changed(filters, { buckets: 60 })).then(
    (timeline) => {
      place.hidden = !total(timeline);
      fill(place, chart(timeline, filters, 96));
    },
    () => place.remove(),
  );
  return place;
}

export function auditPage({ params }, signal) {
  const filters = filtersOf(params);
  const live = params.has("live");
  const onclick = () => go(here(live ? { live: null } : { live: "1", until: null }));
  const toggle = h(
    "button.live",
    { "aria-pressed": String(live), "data-focus": "live", onclick },
    "Live",
  );
  return [
    heading("Audit", "Every request that a sandbox sent, newest first", !live && asOfNow(), toggle),
    searchForm(params),
    // Without a start, the chart would cover a day and the rows all time.
    !live && filters.has("since") && histogram(filters),
    loadedCard(() => (live ? liveResults(filters, signal) : pagedResults(filters))),
  ];
}
