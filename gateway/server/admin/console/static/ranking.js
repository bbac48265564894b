// The commonest values of one field. Each leads to its requests.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { count, shortId } from "./format.js";
import { withFilter } from "./filters.js";
import { changed, link, linkTo } from "./routes.js";
import { me } from "./session.js";
import { loaded } from "./states.js";

/** A grant's id says little, so its tenant and labels follow, if the gateway has its record. */
function grantName(id) {
  const about = h("span.muted");
  const describe = ({ tenant, labels }) =>
    fill(about, [tenant, ...Object.values(labels)].filter(Boolean).join(" · "));
  if (me.many) get(`/v1/grants/${encodeURIComponent(id)}`).then(describe, () => about.remove());
  return [h("span.mono", shortId(id)), " ", about];
}

export function ranking(by, filters, whenEmpty) {
  return loaded(async () => {
    const { items } = await get("/v1/audit/groups", changed(filters, { by, limit: 6 }));
    if (!items.length) return h("p.nothing", whenEmpty);
    const entry = ({ value, count: number }) => {
      const isGrant = by === "grant" && value;
      const href = isGrant
        ? linkTo("grants", value)
        : link("audit", withFilter(filters, `${by}=${value ?? ""}`));
      const bar = h("i", { class: filters.get("decision") });
      bar.style.width = `${(100 * number) / items[0].count}%`;
      const name = h("span.name", { title: value }, isGrant ? grantName(value) : value || "(none)");
      return h("li", h("a.item", { href }, bar, name, " ", h("span.number", count(number))));
    };
    return h("ol.ranking", items.map(entry));
  });
}
