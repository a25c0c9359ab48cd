// Line icons on a 24 by 24 grid.
import { h } from "../lib/dom.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const RING = ring(12, 12, 9);

const PATHS = {
  fleet: `${ring(5, 12, 2.5)}${ring(19, 5, 2.5)}${ring(19, 19, 2.5)}M7.5 11l9-5M7.5 13l9 5`,
  runs: "M4 6h8M8 12h9M13 18h7",
  approvals: `${ring(9, 8, 3.5)}M3 20c0-4 3-5.5 6-5.5 1.5 0 2.5.3 3.5.8M15 18l2.5 2.5L22 15`,
  subscriptions: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5",
  dead: "M12 4l9.5 16h-19zM12 10v4.5M12 17.4v.1",
  regions: `${RING}M3 12h18M12 3c-5 5-5 13 0 18 5-5 5-13 0-18`,
  leases: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  budgets: "M4.5 19a9 9 0 1 1 15 0zM12 15l4-6",
  cost: "M12 3v18M16.5 7.5C15.5 5 7.5 5 7.5 9s9 2 9 6-8 4-9 1.5",
  jobs: "M7 3h10v4l-5 5 5 5v4H7v-4l5-5-5-5z",
  state: "M4 6c0-4 16-4 16 0s-16 4-16 0v12c0 4 16 4 16 0V6M4 12c0 4 16 4 16 0",
  audit: "M12 3l8 3v6c0 5-4 8-8 9-4-1-8-4-8-9V6zM8.5 12l2.5 2.5 4.5-5",
  agent: "M5 8h14v11H5zM12 8V4M9.5 12.5v2M14.5 12.5v2",
  done: `${RING}M8 12.5l3 3 5-6`,
  failed: `${RING}M9 9l6 6M15 9l-6 6`,
  running: `${RING}M10 8.5l5.5 3.5-5.5 3.5z`,
  ready: `${RING}M12 7v5l3 2`,
  waiting: `${RING}M8 12h.1M12 12h.1M16 12h.1`,
  skipped: `${RING}M8 12h8`,
  cancelled: `${RING}M6 18L18 6`,
  suspended: `${RING}M10 9v6M14 9v6`,
  schedules: "M4 6h16v14H4zM4 10.5h16M8 3.5V7M16 3.5V7",
  call: "M4 5h16v11h-9l-4 4v-4H4z",
  theme: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5z",
  refresh: "M20 5v5h-5M19.5 10A8 8 0 1 0 19 16",
  close: "M6 6l12 12M18 6L6 18",
};

export function icon(name, place = {}) {
  return h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true", ...place }, h("path", { d: PATHS[name] }));
}
