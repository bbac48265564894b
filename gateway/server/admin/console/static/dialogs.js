import { h } from "./dom.js";

/** Shows `dialog` over the page. Esc or a click beside it closes it, and it is then removed. */
export function present(dialog) {
  dialog.addEventListener("close", () => dialog.remove());
  dialog.addEventListener("mousedown", ({ target }) => target === dialog && dialog.close());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Resolves to whether the user chose `verb`. The focus starts on Cancel. */
export function confirmed(title, text, verb) {
  const buttons = h(
    "div.actions",
    h("button", { value: "", autofocus: true }, "Cancel"),
    h("button.danger", { value: "yes" }, verb),
  );
  const form = h("form", { method: "dialog" }, h("h2", title), text, buttons);
  const dialog = present(h("dialog.prompt", { "aria-label": title }, form));
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"));
  });
}
