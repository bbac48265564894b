import { signIn } from "./api.js";
import { fill, h } from "./dom.js";
import { code, field, note } from "./parts.js";
import { cause } from "./states.js";

export function signInPage(message, onSignedIn) {
  const token = h("input", { type: "password", required: true, autocomplete: "off" });
  const problem = h("p.problem", { role: "alert" });
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await signIn(token.value.trim());
      await onSignedIn();
    } catch (error) {
      const wrong = "That token is wrong, expired or revoked.";
      fill(problem, error.status === 401 ? wrong : cause(error));
      token.select();
    }
  }
  const form = h(
    "form.card",
    { onsubmit },
    h("img", { src: "icon.svg", alt: "", width: 40, height: 40 }),
    h("h1", "Sign in to Sandbox Gateway"),
    message && note(message),
    field("Token", token),
    problem,
    h("button.primary", "Sign in"),
    h(
      "p.muted",
      ["Use a token from ", code("gateway token create"), ", or the one in "],
      [code("admin.token"), " in the state directory."],
    ),
  );
  return h("main.sign-in", form);
}
