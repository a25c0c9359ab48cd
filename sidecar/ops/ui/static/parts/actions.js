// Buttons that change something, with their questions and their outcomes.
import { path, send } from "../lib/api.js";
import { h, render } from "../lib/dom.js";

const TOAST_MS = { good: 4000, bad: 12_000 };

export const refresh = () => dispatchEvent(new Event("refresh"));

function toast(tone, text) {
  const element = Object.assign(document.createElement("p"), { className: `toast ${tone}`, textContent: text });
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), TOAST_MS[tone]);
}

/** Resolves to the text typed into `field`, or to null if the viewer backs out. */
function ask({ title, text, field }, label, style) {
  const dialog = document.createElement("dialog");
  dialog.setAttribute("aria-labelledby", "question");
  const onsubmit = (event) => {
    event.preventDefault();
    dialog.close("yes");
  };
  const back = h("button.button", { type: "button", onclick: () => dialog.close() }, "Back");
  const buttons = h("div.actions", back, h("button.button", { class: style }, label));
  const input = field && h("label", field, h("input", { autocomplete: "off" }));
  render(dialog, h("form", { onsubmit }, h("h2", { id: "question" }, title), h("p.muted", text), input, buttons));
  document.getElementById("dialogs").append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      resolve(dialog.returnValue ? (dialog.querySelector("input")?.value.trim() ?? "") : null);
      dialog.remove();
    };
  });
}

export function action(label, { run, done, question, style }) {
  async function onclick({ currentTarget: button }) {
    if (button.ariaBusy) return;
    const answer = question ? await ask(question, label, style) : "";
    if (answer === null) return;
    // Not `disabled`, which would take the focus away.
    button.ariaBusy = "true";
    try {
      await run(answer);
      if (done) toast("good", done);
    } catch (problem) {
      toast("bad", problem.message);
    }
    button.ariaBusy = null;
    refresh();
  }
  return h("button.button", { class: style, onclick }, label);
}

/** Approve and reject a manual task, or end any other from outside. */
export function resolveActions(run, task, isManual) {
  const resolve = (body) => send("POST", path`runs/${run}/tasks/${task}/resolve`, body);
  const [yes, no] = isManual ? ["Approve", "Reject"] : ["Mark done", "Mark failed"];
  return [
    action(yes, {
      style: isManual && "primary",
      question: {
        title: `${yes}: ${task}`,
        text: "The tasks that need it can then start.",
        field: "Result (optional)",
      },
      run: (note) => resolve({ outcome: "done", result: note || null }),
      done: `${task} is done.`,
    }),
    action(no, {
      style: "danger",
      question: {
        title: `${no}: ${task}`,
        text: "It fails, and what needs it is skipped.",
        field: "Reason (optional)",
      },
      run: (note) =>
        resolve({ outcome: "failed", error: note || `${isManual ? "Rejected" : "Failed"} in the dashboard.` }),
      done: `${task} has failed.`,
    }),
  ];
}
