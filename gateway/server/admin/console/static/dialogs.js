import { h } from "./dom.js";

/** Shows `dialog` over the page. Esc or a click beside it closes it, and it is then removed. */
export function present(dialog) {
  dialog.addEventListener("close", () => dialog.remove());
  dialog.addEventListener("mousedown", ({ target }) => target === dialog && dialog.close());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Each of `buttons` closes it, with its value as the `returnValue`. */
export function showPrompt(title, text, ...buttons) {
  const form = h("form", { method: "dialog" }, h("h2", title), text, h("div.actions", buttons));
  return present(h("dialog.prompt", { "aria-label": title }, form));
}

/** Resolves to whether the user chose `verb`. The focus starts on Cancel. */
export function confirmed(title, text, verb) {
  const cancel = h("button", { value: "", autofocus: true }, "Cancel");
  const dialog = showPrompt(title, text, cancel, h("button.danger", { value: "yes" }, verb));
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"));
  });
}
