// The question that an action asks first.
import { h, render } from "../lib/dom.js";
import { facts as factList } from "./basics.js";

const dialogs = document.getElementById("dialogs");

/**
 * `form(paint)` describes any inputs beside the `field`. `submit` gets what was typed into the field, the form's values
 * by name, and a check of whether the dialog is still there. It stays until that succeeds.
 */
export function ask({ title, text, facts = [], field, form: inputs }, label, style, submit) {
  const { label: fieldLabel, parse = (typed) => typed } = typeof field === "string" ? { label: field } : (field ?? {});
  const dialog = document.createElement("dialog");
  let [isBusy, failure] = [false, null];

  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    [isBusy, failure] = [true, null];
    paint();
    try {
      const typed = [...new FormData(event.target)].map(([name, value]) => [name, String(value).trim()]);
      const { answer = "", ...values } = Object.fromEntries(typed);
      await submit(parse(answer), values, () => dialog.isConnected);
      dialog.close();
    } catch (problem) {
      [isBusy, failure] = [false, problem.message];
      paint();
    }
  }

  function paint() {
    const form = h(
      "form",
      { onsubmit },
      h("h2", { id: "question" }, title),
      facts.length > 0 && factList(facts),
      h("p.muted", text),
      fieldLabel && h("label", fieldLabel, h("input", { name: "answer", autocomplete: "off", autofocus: true })),
      inputs?.(paint),
      failure && h("p.error", { role: "alert" }, failure),
      h(
        "div.actions",
        h("button.button", { type: "button", autofocus: !fieldLabel, onclick: () => dialog.close() }, "Back"),
        h("button.button", { class: style, "aria-busy": isBusy && "true" }, label),
      ),
    );
    render(dialog, form);
  }

  dialog.setAttribute("aria-labelledby", "question");
  paint();
  dialogs.append(dialog);
  dialog.showModal();
  dialog.scrollTop = 0; // focusing the field may have scrolled the target's name out of sight
  dialog.onclose = () => dialogs.hidden || dialog.open || dialog.remove();
}

export function closeDialogs() {
  for (const dialog of [...dialogs.children]) {
    dialog.close();
    dialog.remove();
  }
}

/** While the token is asked for, a dialog waits with what was typed into it. */
export function setDialogsAside(isAside) {
  if (dialogs.hidden === isAside) return;
  dialogs.hidden = isAside;
  for (const dialog of dialogs.children) isAside ? dialog.close() : dialog.showModal();
}
