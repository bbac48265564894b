// The audit filters: as they stand in the URL, and as people type them.

const OWN_PARAMETER = ["since", "until", "tenant", "grant", "host", "decision"];
const SINGLE = ["since", "until", "decision"];

export function filtersOf(params) {
  const kept = ([name, value]) => name === "where" || (OWN_PARAMETER.includes(name) && value);
  return new URLSearchParams([...params].filter(kept));
}

/** A copy of `params` with one more condition, such as host=example.com or status>=500. */
export function withFilter(params, condition) {
  const result = new URLSearchParams(params);
  const [, name, value] = condition.match(/^(\w+)=(.+)$/s) ?? [];
  const pair = OWN_PARAMETER.includes(name) ? [name, value] : ["where", condition];
  if (SINGLE.includes(name)) result.delete(name);
  if (!result.has(...pair)) result.append(...pair);
  return result;
}

export const isId = (text) => /^[0-9a-f]{32}$/i.test(text);

/** The conditions in a line of the search box. Double quotes keep spaces in a value. */
export function conditions(line) {
  const terms = line.match(/(?:[^\s"]+|"[^"]*"?)+/g) ?? [];
  return terms
    .map((term) => term.replaceAll('"', ""))
    .filter(Boolean)
    .flatMap((term) => {
      const [, host, path] = term.match(/^https?:\/\/([^/?#]+)(\/[^?#]+)?/i) ?? [];
      if (host) return path ? [`host=${host}`, `path=${path}`] : `host=${host}`;
      if (term.startsWith("/")) return `path=${term.split("?")[0].replace(/\*?$/, "*")}`;
      if (/[=<>]/.test(term)) return term;
      if (/^(allow|deny|report)$/i.test(term)) return `decision=${term.toLowerCase()}`;
      if (/^(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|CONNECT)$/.test(term)) return `method=${term}`;
      if (/^[0-9a-f]{12,31}$/i.test(term)) return `id=${term}`;
      if (/^[1-5]\d\d$/.test(term)) return `status=${term}`;
      if (/^[a-z]+(_[a-z]+)+$/.test(term)) return `reason=${term}`;
      return /[.*:]/.test(term) ? `host=${term}` : `host=*${term}*`;
    });
}
