// Lays a directed graph out in columns, from left to right. Cycles are allowed.
const [ROW_GAP, LANE_HEIGHT, MARGIN, SWEEPS] = [14, 2, 16, 3];

/** Each id's column: the longest path that leads to it. `links` are `[from, to]`, without cycles. */
export function columnsOf(ids, links) {
  const column = new Map(ids.map((id) => [id, 0]));
  const unmet = new Map(column);
  const onward = Map.groupBy(links, ([from]) => from);
  for (const [, to] of links) unmet.set(to, unmet.get(to) + 1);
  const queue = ids.filter((id) => !unmet.get(id));
  for (const id of queue) {
    for (const [, to] of onward.get(id) ?? []) {
      column.set(to, Math.max(column.get(to), column.get(id) + 1));
      unmet.set(to, unmet.get(to) - 1);
      if (!unmet.get(to)) queue.push(to);
    }
  }
  return column;
}

/** The edges that close a cycle, searching first from the nodes that nothing leads to. */
function backEdges(ids, edges) {
  const [back, open, seen] = [new Set(), new Set(), new Set()];
  const [onward, targets] = [Map.groupBy(edges, (it) => it.from), new Set(edges.map((it) => it.to))];
  function visit(id) {
    if (seen.has(id)) return;
    seen.add(id);
    open.add(id);
    for (const edge of onward.get(id) ?? []) {
      if (open.has(edge.to)) back.add(edge);
      else visit(edge.to);
    }
    open.delete(id);
  }
  [...ids.filter((id) => !targets.has(id)), ...ids].forEach(visit);
  return back;
}

/** Nodes are `{id, column?}` and edges `{from, to}`. Gives them back with `x` and `y`, and with `points`. */
export function layOut(nodes, edges, size) {
  const ids = nodes.map((it) => it.id);
  const back = backEdges(ids, edges);
  const ends = (edge) => (back.has(edge) ? [edge.to, edge.from] : [edge.from, edge.to]);
  const columnOf = columnsOf(ids, edges.map(ends));
  const slot = (column, height) => ({ column, height, before: [], after: [] });
  const slots = new Map(nodes.map((it) => [it.id, slot(it.column ?? columnOf.get(it.id), size.height)]));

  // An edge that skips columns gets a lane in each, so that it passes between the nodes and not behind them.
  const routes = edges.map((edge) => {
    const [from, to] = ends(edge);
    const route = [slots.get(from)];
    for (let column = route[0].column + 1; column < slots.get(to).column; column++) {
      const lane = `\n${column}\n${back.has(edge)}\n${from}`;
      if (!slots.has(lane)) slots.set(lane, slot(column, LANE_HEIGHT));
      route.push(slots.get(lane));
    }
    route.push(slots.get(to));
    for (let step = 1; step < route.length; step++) {
      route[step].before.push(route[step - 1]);
      route[step - 1].after.push(route[step]);
    }
    return route;
  });

  const columns = [...Map.groupBy(slots.values(), (it) => it.column)].sort(([a], [b]) => a - b).map(([, it]) => it);
  const height = arrange(columns) + 2 * MARGIN;
  const left = (it) => MARGIN + it.column * (size.width + size.gap);
  const place = (it) => ({ x: left(it), y: height / 2 + it.middle });
  return {
    size,
    height,
    width: left(columns.at(-1)[0]) + size.width + MARGIN,
    nodes: nodes.map((it) => ({ ...it, ...place(slots.get(it.id)) })).sort((a, b) => a.x - b.x || a.y - b.y),
    edges: edges.map((it, index) => ({ ...it, isBack: back.has(it), points: routes[index].map(place) })),
  };
}

/** Put each slot near its neighbours, which removes most crossings. Returns the tallest column's height. */
function arrange(columns) {
  const heightOf = (column) => column.reduce((total, it) => total + it.height + ROW_GAP, -ROW_GAP);
  function stack(column) {
    let top = -heightOf(column) / 2;
    for (const slot of column) {
      slot.middle = top + slot.height / 2;
      top += slot.height + ROW_GAP;
    }
  }
  columns.forEach(stack);
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const [side, order] = sweep % 2 ? ["after", columns.toReversed()] : ["before", columns];
    for (const column of order) {
      for (const slot of column) {
        slot.pull = slot[side].length
          ? slot[side].reduce((all, it) => all + it.middle, 0) / slot[side].length
          : slot.middle;
      }
      stack(column.sort((a, b) => a.pull - b.pull));
    }
  }
  return Math.max(...columns.map(heightOf));
}
