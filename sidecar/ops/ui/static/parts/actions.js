// Buttons that change something, with their questions and their outcomes.
import { h } from "../lib/dom.js";
import { may } from "../lib/rights.js";
import { ask } from "./dialog.js";

const [GOOD_TOAST_MS, OTHER_TOAST_MS] = [4000, 12_000];

/** Loads the visible view again, and resolves when it is shown. */
export const refresh = () => new Promise((resolve) => dispatchEvent(new CustomEvent("refresh", { detail: resolve })));

function toast({ tone, text }) {
  const element = Object.assign(document.createElement("p"), { className: `toast ${tone}`, textContent: text });
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), tone === "good" ? GOOD_TOAST_MS : OTHER_TOAST_MS);
}

// By the second click of a double click, or the repeat of a held key, another button may be there: a dialog's too.
function ignoreRepeat(event) {
  const isRepeat = event.detail > 1 || (event.repeat && event.key === "Enter");
  if (!isRepeat || !event.target.closest("[data-action], dialog :is(button, input:not([type=checkbox]))")) return;
  event.preventDefault();
  event.stopPropagation();
}
addEventListener("click", ignoreRepeat, { capture: true });
addEventListener("keydown", ignoreRepeat, { capture: true });

/**
 * `run(answer, values)` does it, after the `question` if there is one: `{title, text, facts, field, form}`.
 * `done` says what happened: a string, `{tone, text}`, or a function from the result of `run` to either.
 * `right` is `[operation, ...names in its path]`. If the policy would refuse that, there is no button.
 */
export function action(label, { run, done, question, style, right, key }) {
  if (right && !may(...right)) return null;

  async function perform(answer, values, isAsking = () => false) {
    try {
      const result = await run(answer, values);
      const outcome = typeof done === "function" ? done(result) : done;
      if (outcome) toast(typeof outcome === "string" ? { tone: "good", text: outcome } : outcome);
    } catch (problem) {
      if (isAsking()) throw problem;
      toast({ tone: "bad", text: problem.message });
    }
  }

  async function onclick({ currentTarget: button }) {
    if (button.ariaBusy) return;
    if (question) return ask(question, label, style, (...given) => perform(...given).finally(() => void refresh()));
    // Not `disabled`, which would take the focus away. It lasts until the button shows the outcome.
    button.ariaBusy = "true";
    await perform("");
    await refresh();
    button.ariaBusy = null;
  }
  return h("button.button", { key, class: style, type: "button", "data-action": true, onclick }, label);
}
