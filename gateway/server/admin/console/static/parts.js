// The small pieces that pages are made of.

import { block, h } from "./dom.js";
import { clock, day, moment, plain, relative, shortId } from "./format.js";
import { icon } from "./icons.js";
import { here, link, linkTo, reload } from "./routes.js";

const TONES = {
  good: ["allow", "active", "ok", "approved", "used"],
  bad: ["deny", "revoked", "denied", "unavailable", "disabled"],
  warn: ["suspended", "pending", "failing", "require_approval", "report"],
};

export function badge(state) {
  const tone = Object.keys(TONES).find((each) => TONES[each].includes(state));
  return h("span.badge", { class: tone }, state.replaceAll("_", " "));
}

export function heading(title, subtitle, ...actions) {
  const text = h("div", h("h1", title), subtitle && h("p.muted", subtitle));
  return h("header.page-head", text, h("div.actions", actions));
}

export function card(title, body, aside) {
  const head = h("div.card-head", h("h2", title), aside);
  return h("section.card", { "aria-label": title }, head, body);
}

/** [name, value] pairs, without those that have no value. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value === 0 || (value && value.length !== 0));
  return h(
    "dl.facts",
    known.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

/** `columns` are [title, class] pairs. The class sets the width, and hides it when narrow. */
export function table(label, columns, body) {
  const titles = columns.map(([title, kind]) => h("th", { scope: "col", class: kind }, title));
  return h("table", { "aria-label": label }, h("thead", h("tr", titles)), body);
}

/** A row that is clicked as a whole. Its `a.item` is what the keyboard reaches. */
export function row(...cells) {
  function onclick({ target, currentTarget }) {
    if (target.closest("a, button") || String(getSelection())) return;
    const item = currentTarget.querySelector("a.item");
    item.focus({ preventScroll: true });
    item.click();
  }
  return h("tr.opens", { onclick }, cells);
}

/** `choices` are [title, href, whether it is the present one]. */
export function tabs(label, choices) {
  const tab = ([title, href, chosen]) =>
    h("a", { href, "aria-current": chosen && "true", "data-focus": `${label} ${title}` }, title);
  return h("nav.tabs", { "aria-label": label }, choices.map(tab));
}

/** Tabs that set one parameter of this page. `choices` are [title, value]. */
export function parameterTabs(label, name, chosen, choices) {
  const choice = ([title, value]) => [title, here({ [name]: value }), value === chosen];
  return tabs(label, choices.map(choice));
}

/** What a rule recorded about a request. */
export const recorded = (details) =>
  facts(Object.entries(details).map(([name, value]) => [name, code(plain(value))]));

export const ruleSource = (text, ...caption) =>
  h("figure.source", h("figcaption", caption), text && block(text));

export const field = (label, control) => h("label.field", h("span", label), control);
export const code = (text) => text && h("code", text);
export const note = (...text) => h("p.note", text);
export const warning = (...text) => h("p.note.warn", text);

export function stamp(time) {
  return h("time", { datetime: time, title: time }, h("span.day", day(time), " "), clock(time));
}

export const ago = (time) =>
  time && h("time", { datetime: time, title: moment(time) }, relative(time));
export const grantLink = (id) =>
  id && h("a.mono", { href: linkTo("grants", id), title: id }, shortId(id));
export const idLink = (page, id) => id && h("a.mono", { href: linkTo(page, id) }, id);
export const policyLink = (name) => name && h("a", { href: linkTo("policies", name) }, name);
export const buttonLink = (text, href) => h("a.button", { href }, text);

/** Labels or parameters. Each leads to the requests that have it. */
export function tags(kind, values) {
  return Object.entries(values ?? {}).map(([name, value]) => {
    const text = `${name}=${plain(value)}`;
    return h("a.tag", { href: link("audit", { where: `${kind}.${text}` }), title: text }, text);
  });
}

export function iconButton(symbol, label, onclick) {
  return h(
    "button.quiet",
    { type: "button", "aria-label": label, title: label, onclick },
    icon(symbol),
  );
}

/** For a page that does not follow the log by itself. */
export function asOfNow() {
  const button = iconButton("refresh", "Refresh", reload);
  button.dataset.focus = "refresh";
  return h("span.as-of", `As of ${clock(Date.now())} UTC`, button);
}

export function copyButton(label, text) {
  // Browsers offer the clipboard only over TLS and on loopback.
  if (!navigator.clipboard) return null;
  const button = iconButton("copy", label, async () => {
    const copied = await navigator.clipboard.writeText(text).then(
      () => true,
      () => false,
    );
    button.replaceChildren(icon(copied ? "done" : "problem"));
    setTimeout(() => button.replaceChildren(icon("copy")), 1500);
  });
  return button;
}
