// The audit page's controls: the search box, the period, the decision, and the filters in force.

import { get } from "./api.js";
import { h } from "./dom.js";
import { conditions, filtersOf, isId, withFilter } from "./filters.js";
import { icon } from "./icons.js";
import { code, parameterTabs } from "./parts.js";
import { changed, go, here, link, linkTo, reload } from "./routes.js";
import { cause, notify } from "./states.js";

export const PERIODS = {
  "15min": "15 min",
  "1h": "1 hour",
  "24h": "24 hours",
  "7d": "7 days",
  "30d": "30 days",
};

const TRACEPARENT = /^[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}$/;

/** Requests, grants and traces have ids of one form, so the log is asked which this is. */
async function whereIs(id) {
  const has = async (name) =>
    (await get("/v1/audit/requests", { where: `${name}=${id}`, limit: 1 })).items.length > 0;
  const [request, trace] = await Promise.all([has("id"), has("trace_id")]);
  if (request) return link("audit", { where: `id=${id}`, request: id });
  return trace ? link("audit", { where: `trace_id=${id}` }) : linkTo("grants", id);
}

export function searchBox(params) {
  const input = h("input", {
    id: "search",
    type: "search",
    "aria-label": "Search",
    "data-focus": "search",
    placeholder: "A host, a path, FIELD=VALUE, or the id of a request, grant or trace",
    autocomplete: "off",
    spellcheck: "false",
  });
  function onsubmit(event) {
    event.preventDefault();
    const line = input.value.trim().replace(TRACEPARENT, "trace_id=$1");
    if (isId(line)) return whereIs(line.toLowerCase()).then(go, (error) => notify(cause(error)));
    const href = link(
      "audit",
      conditions(line).reduce(withFilter, changed(params, { request: null })),
    );
    if (href === location.hash) reload();
    else go(href);
  }
  return h(
    "form.search",
    { role: "search", onsubmit },
    icon("search"),
    input,
    h("kbd", { "aria-hidden": "true" }, "/"),
  );
}

function period(params) {
  const since = params.get("since") ?? "";
  const custom = params.has("until") || (since && !Object.hasOwn(PERIODS, since));
  const option = (value, title) =>
    h("option", { value, selected: !custom && value === since }, title);
  const onchange = ({ target }) => go(here({ since: target.value, until: null }));
  return h(
    "select",
    { "aria-label": "Period", "data-focus": "period", onchange },
    custom && h("option", { selected: true, disabled: true }, "Custom"),
    option("", "Any time"),
    Object.entries(PERIODS).map(([value, title]) => option(value, `Last ${title}`)),
  );
}

function chips(params) {
  const filters = [...filtersOf(params)];
  if (!filters.length) {
    const examples = ["*.example.com", "status>=500", "labels.run=42", "since=yesterday"];
    return h("p.chips.muted", "Filters add up. Try", examples.map(code));
  }
  const chip = ([name, value]) => {
    const text = name === "where" ? value : `${name}=${value}`;
    const href = here({ [name]: params.getAll(name).filter((other) => other !== value) });
    return h(
      "a.chip",
      { href, "aria-label": `Remove filter ${text}`, title: text },
      h("span", text),
      icon("close"),
    );
  };
  return h("p.chips", filters.map(chip), h("a", { href: link("audit") }, "Clear filters"));
}

export function searchForm(params) {
  const decisions = [
    ["All", null],
    ["Allowed", "allow"],
    ["Denied", "deny"],
    ["Reported", "report"],
  ];
  const decision = parameterTabs("Decision", "decision", params.get("decision"), decisions);
  return h("div", h("div.toolbar", searchBox(params), period(params), decision), chips(params));
}
