import { token } from "../api.ts";
import { h } from "../dom.ts";
import { failure, heading } from "../widgets.ts";

export function signInView(wasRefused: boolean, signedIn: () => void): HTMLElement {
  const secret = h("input", {
    type: "password",
    id: "token",
    required: true,
    autocomplete: "off",
    pattern: "\\s*[!-~]+\\s*",
    title: "A token is one word of ASCII.",
  });
  function onsubmit(event: Event): void {
    event.preventDefault();
    token.set(secret.value.trim());
    signedIn();
  }
  return h(
    "form",
    { class: "card sign-in", onsubmit },
    heading("Sign in", "The token is kept until this tab is closed."),
    wasRefused && failure("Kiln does not accept that token."),
    h("label", { for: secret.id }, "Token"),
    secret,
    h("button", { class: "primary" }, "Sign in"),
    h("p", { class: "muted" }, "To make one, run this on the server:"),
    h("pre", {}, "kiln token create NAME --role read"),
  );
}
