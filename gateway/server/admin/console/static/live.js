// The audit search while it follows the log.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { table } from "./parts.js";
import { columns, requestRow } from "./request-rows.js";
import { changed } from "./routes.js";
import { every } from "./session.js";
import { cause, empty } from "./states.js";

const FIRST_ROWS = 50;
const MOST_ROWS = 500;
const FOLLOWING = "Showing requests as they arrive";
const SKIPPED =
  "Showing requests as they arrive. Some came too fast and were skipped: add a filter, or turn Live off to see all";

/** Puts the request's row in its place by time, or in that of its earlier row. */
function place(body, request) {
  const row = requestRow(request, true);
  row.dataset.order = `${request.time} ${request.id}`;
  const next = [...body.rows].find((each) => each.dataset.order <= row.dataset.order);
  body.insertBefore(row, next ?? null);
  if (next?.dataset.order === row.dataset.order) {
    if (next.contains(document.activeElement))
      row.querySelector(".item").focus({ preventScroll: true });
    next.remove();
  }
  if (body.rows.length > MOST_ROWS) body.lastChild.remove();
  return row;
}

export async function liveResults(filters, signal) {
  const body = h("tbody");
  const status = h("p.live-status", { role: "status" }, FOLLOWING);
  const waiting = empty("search", "Waiting for requests", "Those that match will appear here.");
  let cursor;
  let usual = FOLLOWING;

  async function startFromNow() {
    // The cursor comes first, so that no request falls between the page and the tail.
    const tail = await get("/v1/audit/tail", filters);
    const { items } = await get("/v1/audit/requests", changed(filters, { limit: FIRST_ROWS }));
    cursor = tail.cursor;
    fill(body);
    for (const request of items.reverse()) place(body, request);
  }
  async function follow() {
    const tail = await get("/v1/audit/tail", changed(filters, { after: cursor, limit: MOST_ROWS }));
    if (tail.items.length >= MOST_ROWS) {
      // A view that fell ever further behind would only look live.
      usual = SKIPPED;
      return startFromNow();
    }
    cursor = tail.cursor;
    for (const request of tail.items) place(body, request).classList.add("fresh");
  }
  function report(error) {
    const text = error ? `Interrupted, and trying again: ${cause(error)}` : usual;
    status.classList.toggle("problem", Boolean(error));
    if (status.textContent !== text) fill(status, text);
    waiting.hidden = body.rows.length > 0;
  }

  await startFromNow();
  report(null);
  every(1000, signal, () => follow().then(() => report(null), report));
  return [status, table("Requests", columns(true), body), waiting];
}
