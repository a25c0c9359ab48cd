// A run's tasks in stages. Where a stage is too wide to draw, its tasks are folded into groups by subscription.
import { columnsOf } from "../../graph/layout.js";

const [WIDEST_STAGE, MOST_GROUPS] = [10, 8];

export const hasEnded = (task) => !["waiting", "ready", "running"].includes(task.state);

/** A task's state, but for a running one that waits for a step. */
export const lookOf = (task) => (task.state === "running" && task.waiting_for ? "suspended" : task.state);

/** `stages` has the graph's nodes, `{id, members}`. Each task gets its `stage`, and the id of its `node`. */
export function shapeOf(views) {
  const tasks = new Map(Object.entries(views).map(([name, task]) => [name, { ...task, name }]));
  const links = [...tasks.values()].flatMap((task) => task.needs.map((need) => [need, task.name]));
  const stageOf = columnsOf([...tasks.keys()], links);
  const byStage = [];
  for (const task of tasks.values()) {
    task.stage = stageOf.get(task.name);
    (byStage[task.stage] ??= []).push(task);
  }
  return { tasks, list: byStage.flat(), stages: byStage.map(nodesOf) };
}

function nodesOf(tasks, stage) {
  let groups = tasks.map((task) => [task]);
  if (tasks.length > WIDEST_STAGE) {
    groups = [...Map.groupBy(tasks, (task) => task.to).values()];
    if (groups.length > MOST_GROUPS) groups.push(groups.splice(MOST_GROUPS - 1).flat());
  }
  return groups.map((members, index) => {
    const id = `${stage}.${index}`;
    for (const task of members) task.node = id;
    return { id, members };
  });
}

export function countStates(tasks) {
  const counts = {};
  for (const { state } of tasks) counts[state] = (counts[state] ?? 0) + 1;
  return counts;
}
