// Asks what a policy would decide for a request. Nothing is sent to the request's host.

import { post } from "./api.js";
import { block, fill, h } from "./dom.js";
import { badge, code, facts, field, ruleSource } from "./parts.js";
import { me } from "./session.js";
import { cause } from "./states.js";

function headersOf(text) {
  return text
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => {
      const [, name, value] = line.match(/^([^:]+):(.*)$/s) ?? [];
      if (!name) throw new Error("Write each header on a line of its own, as Name: value.");
      return [name.trim(), value.trim()];
    });
}

function verdict(policy, found) {
  const rule = policy.rules.find((each) => each.name === (found.rule ?? found.nearest_rule));
  const json = (value) => value && block(JSON.stringify(value, null, 2));
  return [
    h("p.actions", badge(found.decision), code(found.reason)),
    found.detail && h("p", found.detail),
    facts([
      ["Rule", found.rule],
      ["Credential", found.credential],
      ["Nearest rule", found.nearest_rule],
      ["Missed", found.missed],
      ["Narrowed", json(found.narrowed)],
      ["Recorded", json(found.details)],
    ]),
    rule?.text && ruleSource(rule.text, rule.where),
  ];
}

/** `asked` may hold a question from the URL: method, url, tenant and any number of param=K=V. */
export function explainForm(policy, asked) {
  const input = (attributes) =>
    h("input", { spellcheck: "false", autocomplete: "off", ...attributes });
  const given = (name) =>
    asked
      .getAll("param")
      .find((pair) => pair.startsWith(`${name}=`))
      ?.slice(name.length + 1);
  const method = input({ value: asked.get("method") ?? "GET", required: true });
  const url = input({
    value: asked.get("url"),
    required: true,
    placeholder: "https://api.example.com/v1/items",
  });
  const tenant = input({ value: asked.get("tenant"), placeholder: me.many && "default" });
  const params = policy.params.map(({ name, required, default: placeholder }) => [
    name,
    input({ value: given(name), required, placeholder }),
  ]);
  const headers = h("textarea", { rows: 2, placeholder: "Name: value" });
  const body = h("textarea", { rows: 4 });
  const result = h("div.explanation", { role: "status", "aria-label": "Explanation" });

  async function explain() {
    try {
      const found = await post(`/v1/policies/${encodeURIComponent(policy.name)}/explain`, {
        method: method.value.trim().toUpperCase(),
        url: url.value.trim(),
        tenant: tenant.value.trim() || undefined,
        params: Object.fromEntries(
          params.filter(([, { value }]) => value).map(([name, { value }]) => [name, value]),
        ),
        headers: headersOf(headers.value),
        body: body.value,
      });
      fill(result, verdict(policy, found));
    } catch (error) {
      fill(result, h("p.problem", cause(error)));
    }
  }
  function onsubmit(event) {
    event.preventDefault();
    explain();
  }
  if (asked.has("url")) explain();
  return h(
    "form.padded",
    { onsubmit },
    h(
      "p.muted",
      asked.has("url")
        ? "The log has no query values, headers or body. Add those that a rule reads."
        : "See what this policy would decide. Nothing is sent.",
    ),
    h("div.request-line", field("Method", method), field("URL", url)),
    h(
      "div.fields",
      field("Tenant", tenant),
      params.map(([name, control]) => field(name, control)),
    ),
    h(
      "details",
      h("summary", "Headers and body"),
      h("div.stack", field("Headers", headers), field("Body", body)),
    ),
    h("div.actions", h("button.primary", "Explain")),
    result,
  );
}
