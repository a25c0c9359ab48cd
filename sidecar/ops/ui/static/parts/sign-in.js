// The prompt for the API token.
import { h } from "../lib/dom.js";

export function signIn(refusal, useToken) {
  function onsubmit(event) {
    event.preventDefault();
    useToken(document.getElementById("token").value.trim());
  }
  // The field has no name, so that not even a form submitted by the browser could put it into a URL.
  const field = { id: "token", type: "password", required: true, pattern: "[ -~]+", autocomplete: "off" };
  return h(
    "main.sign-in",
    h(
      "form.card",
      { onsubmit },
      h("img", { src: "ui/icon.svg", alt: "" }),
      h("h1", "This sidecar needs its token"),
      h("p.muted", "Enter the value of ", h("code", "SIDECAR_API_TOKEN"), ". It is kept until this tab is closed."),
      h("label", "API token", h("input", field)),
      refusal && h("p.error", { role: "alert" }, refusal),
      h("button.button.primary", "Sign in"),
    ),
  );
}
