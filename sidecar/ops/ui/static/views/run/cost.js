// What a run or a task has cost, and the caps that hold a run back.
import { absent, get, path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, dollars, number } from "../../lib/format.js";
import { ago, notice, runLink, tenantLink } from "../../parts/basics.js";
import { capMeter, capOfRun, capOfTenant, raiseAction, spentOf } from "../../parts/caps.js";
import { isUndo } from "./family.js";

/** Pairs for `facts`. `cap` is the run's own. */
export function costFacts({ usd, calls, input_tokens, output_tokens, replayed_calls, saved_usd, unpriced_calls }, cap) {
  const unpriced = unpriced_calls > 0 && `, without ${count(unpriced_calls, "unpriced call")}`;
  const tokens = `${number(input_tokens)} tokens in, ${number(output_tokens)} out`;
  return [
    ["Cost", cap ? capMeter(cap) : (usd > 0 || calls > 0) && [dollars(usd), unpriced]],
    ["Model calls", calls > 0 && [number(calls), h("span.muted", ` · ${tokens}`)]],
    ["Saved by replay", replayed_calls > 0 && `${dollars(saved_usd)} in ${count(replayed_calls, "call")}`],
  ];
}

/** The caps that have been reached over a running run: its own, its ancestors' and its tenant's. */
export async function loadReachedCaps(run) {
  if (run.state !== "running") return [];
  const caps = [capOfRun(run)];
  // An undo run is exempt from the caps of the runs above it.
  for (let it = run; it?.parent?.run && !isUndo(it); ) {
    it = await get(path`runs/${it.parent.run}`, { tasks: false }).catch(absent);
    caps.push(it && capOfRun(it));
  }
  if (run.tenant) caps.push(capOfTenant(await get(path`tenants/${run.tenant}`)));
  return caps.filter((it) => it?.capped);
}

export function cappedNotice(run, cap) {
  const [title, who] =
    cap.kind === "tenant"
      ? ["Its tenant is capped.", tenantLink(cap.name)]
      : cap.name === run.id
        ? ["This run is capped.", "It"]
        : ["A run above it is capped.", runLink(cap.name)];
  const period = cap.endsAt && [", or its next period begins ", ago(cap.endsAt)];
  const why = cap.spent < cap.usd ? ", and the next call would not fit." : ".";
  const text = [who, ` has spent ${spentOf(cap)}${why} Its work waits until the cap is raised`, period, "."];
  return notice("warn", title, text, raiseAction(cap, "primary"));
}
