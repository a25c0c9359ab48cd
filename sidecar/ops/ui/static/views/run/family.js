// Where a run comes from, and its labels.
import { h } from "../../lib/dom.js";
import { link } from "../../lib/route.js";
import { name, runLink, taskLink } from "../../parts/basics.js";

const LABEL_CHARACTERS = 32;

/** Every other child is begun by a step. */
export const isUndo = ({ parent }) => Boolean(parent?.run && !parent.step);

export function originOf(run) {
  const { parent, forked_from, home } = run;
  if (home) return ["task ", name(home.task), " of ", name(home.run), " in ", name(home.region)];
  if (forked_from) return ["fork of ", runLink(forked_from)];
  if (!parent) return null;
  if (isUndo(run)) return ["undoes ", runLink(parent.run)];
  const work = parent.task ? [taskLink(parent.run, parent.task), " in ", runLink(parent.run)] : "an event's work";
  return ["step ", name(parent.step), " of ", work];
}

export const labelsOf = ({ labels }) => Object.entries(labels).map(([key, value]) => `${key}:${value}`);

/** Each leads to the runs that have it. */
export function labelLinks(labels, to = (label) => link("runs", { label }), most = labels.length) {
  const chip = (text) => h("a.chip", { key: text, href: to(text) }, h("span", name(text, LABEL_CHARACTERS)));
  const rest = labels.length > most && h("span.sub", { title: labels.slice(most).join("\n") }, `+${labels.length - most}`);
  return labels.length > 0 && h("span.badges", labels.slice(0, most).map(chip), rest);
}
