// Making a new run from this one: which tasks to work afresh, and with what input.
import { path, send } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, number } from "../../lib/format.js";
import { link } from "../../lib/route.js";
import { action } from "../../parts/actions.js";
import { badge, facts, json, name, naming, some } from "../../parts/basics.js";
import { asJson } from "./resolve.js";
import { lookOf } from "./shape.js";

const [MOST_OFFERED, MOST_NAMED, LONGEST_PREFIX] = [50, 10, 50];

/** The chosen tasks and all after them, and those that are not done. `list` has each task after its needs. */
function afresh(list, chosen) {
  const after = new Set(chosen);
  for (const it of list) if (it.needs.some((need) => after.has(need))) after.add(it.name);
  return list.filter((it) => after.has(it.name) || it.state !== "done");
}

/** `draft` has what was chosen and typed, and lasts as long as the dialog. */
function form(run, { list }, draft, paint) {
  const change = (apply) => (event) => {
    apply(event.target);
    paint();
  };
  const box = (it) =>
    h(
      "label.option",
      { key: it.name },
      h("input", {
        type: "checkbox",
        checked: draft.chosen.has(it.name),
        onchange: change(({ checked }) => draft.chosen[checked ? "add" : "delete"](it.name)),
      }),
      h("span", name(it.name)),
      badge(lookOf(it)),
    );
  const finder = {
    type: "search",
    placeholder: "Find a task",
    "aria-label": "Find a task",
    oninput: change(({ value }) => (draft.find = value.trim().toLowerCase())),
    // Enter would submit the dialog.
    onkeydown: (event) => void (event.key === "Enter" && event.preventDefault()),
  };
  const found = list.filter((it) => it.name.toLowerCase().includes(draft.find));
  const redone = new Set(afresh(list, draft.chosen));
  const undone = run.undo ? list.filter((it) => it.undo && !redone.has(it)) : [];
  const names = (tasks) => some(tasks, (it) => name(it.name), MOST_NAMED);
  return [
    h(
      "fieldset",
      h("legend", "Start again from"),
      list.length > MOST_NAMED && h("input", finder),
      h("div.options", found.slice(0, MOST_OFFERED).map(box)),
      found.length > MOST_OFFERED && h("p.sub", `Find the other ${number(found.length - MOST_OFFERED)} by name.`),
      found.length === 0 && h("p.sub", "No task matches."),
    ),
    facts([
      ["Worked afresh", names([...redone]) ?? "nothing"],
      ["Also, with all after them, if their undo has begun", names(undone)],
      ["Keeps", `${undone.length ? "at most " : ""}${count(list.length - redone.size, "result")}`],
      ["Input so far", json(run.input)],
    ]),
    h("label", "New input, as text or JSON (optional)", h("textarea", { name: "input", rows: 2 })),
    h("label", "Id of the new run", h("input", { name: "id", value: draft.id, required: true, autocomplete: "off" })),
  ];
}

/** The id is chosen here, so that trying again after a lost reply makes no second fork. */
function proposeId(source) {
  const suffix = `fork-${crypto.getRandomValues(new Uint32Array(1))[0].toString(36)}`;
  return source.length > LONGEST_PREFIX ? suffix : `${source}-${suffix}`;
}

export function forkAction(run, shape, task) {
  const draft = { chosen: new Set(task ? [task.name] : []), find: "", id: proposeId(run.id) };
  return action("Fork", {
    key: "fork",
    right: ["forkRun", run.id],
    question: {
      title: naming`Fork ${run.id}?`,
      text: "This run stays as it is. In the new one, a task that is worked afresh has no steps, recorded calls or added tasks.",
      form: (paint) => form(run, shape, draft, paint),
    },
    async run(_, { id, input }) {
      const body = `{"id":${JSON.stringify(id)},"from":${JSON.stringify([...draft.chosen])},"input":${asJson(input)}}`;
      await send("POST", path`runs/${run.id}/fork`, body);
      // Unless the viewer has gone elsewhere meanwhile.
      if (document.querySelector("dialog fieldset")) location.hash = link("run", { id });
      return id;
    },
    done: (id) => `Forked ${run.id} as ${id}.`,
  });
}
