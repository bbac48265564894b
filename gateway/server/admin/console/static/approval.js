// One held request as it will be sent, and the answer to it.

import { get, post } from "./api.js";
import { block, fill, h } from "./dom.js";
import { bytes, moment } from "./format.js";
import {
  ago,
  badge,
  code,
  facts,
  field,
  idLink,
  note,
  policyLink,
  recorded,
  warning,
} from "./parts.js";
import { may } from "./session.js";
import { cause, loaded, notify } from "./states.js";

const pathOf = (id) => `/v1/approvals/${encodeURIComponent(id)}`;

function heldBody({ text, encoding, size, cut, problem }) {
  if (!size) return null;
  return [
    h("h3", `Body, ${bytes(size)}`),
    problem && warning(`Its Content-Encoding could not be undone: ${problem}`),
    encoding === "base64" && note("It is not UTF-8, and is shown in base64."),
    cut && warning("Only the start is shown. The rest is sent too, so deny what you cannot read."),
    h("div.whole", block(text)),
  ];
}

function held({ headers, refs, body }) {
  const ref = ({ ref: name, deletes }) => [
    deletes ? h("strong.problem", "Deletes") : "Updates",
    code(name),
  ];
  const header = ({ name, value }) => [
    name,
    value === null ? h("span.muted", "hidden") : h("code", value),
  ];
  return [
    refs.length > 0 && [h("h3", "Git push"), facts(refs.map(ref))],
    headers.length > 0 && [h("h3", "Headers"), facts(headers.map(header))],
    heldBody(body),
  ];
}

function answerForm({ id, state }, onAnswered) {
  if (!["pending", "approved"].includes(state)) return null;
  if (!may.answer()) return note("To answer takes an admin's or an approver's token.");
  const comment = h("input", { placeholder: "For the audit log. The sandbox does not see it" });
  const problem = h("p.problem", { role: "alert" });
  async function answer(verb) {
    form.disabled = true;
    try {
      await post(`${pathOf(id)}/${verb}`, { comment: comment.value.trim() || null });
      notify(verb === "approve" ? "Approved, for this one request." : "Denied.");
    } catch (error) {
      form.disabled = false;
      if (error.status !== 409) return fill(problem, cause(error));
      notify(cause(error));
    }
    dispatchEvent(new Event("answered"));
    onAnswered();
  }
  const buttons = h(
    "div.actions",
    state === "pending" && h("button.primary", { onclick: () => answer("approve") }, "Approve"),
    h("button.risky", { onclick: () => answer("deny") }, "Deny"),
  );
  const form = h(
    "fieldset.answer",
    { "aria-label": "Answer" },
    field("Comment", comment),
    problem,
    buttons,
  );
  return form;
}

function described(approval, onAnswered) {
  const { request, state, grant, policy, answered, details } = approval;
  return h(
    "div.padded",
    h("p.actions", badge(state), h("span.muted", "asked ", ago(approval.created))),
    h("p.url", h("strong", approval.method), " ", request.url),
    approval.message && note(approval.message),
    facts([
      ["Grant", idLink("grants", grant)],
      ["Tenant", approval.tenant],
      ["Rule", [approval.rule, " in ", policyLink(policy)]],
      ["Credential added", approval.credential],
      ["Expires", ["pending", "approved"].includes(state) && ago(approval.expires)],
      ["Answered", answered && `${moment(answered)} by ${approval.answered_by}`],
      ["Comment", approval.comment],
    ]),
    // Apart from the facts above, since a sandbox may have a say in these names.
    Object.keys(details).length > 0 && [h("h3", "Recorded"), recorded(details)],
    held(request),
    answerForm(approval, onAnswered),
  );
}

export function approvalDetail(id) {
  const element = h("section.card", { "aria-label": "Held request", tabindex: -1 });
  const show = () =>
    fill(
      element,
      loaded(async () => described(await get(pathOf(id)), () => show().focus())),
    );
  return show();
}
