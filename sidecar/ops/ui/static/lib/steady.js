// When the children of a `steady` element keep their places, so that a click meets the row that it was aimed at.
// A pointer that rests this long, and not on a button, has been left there.
const RESTING_MS = 30_000;
let usedAt = -Infinity;

for (const type of ["pointermove", "pointerdown", "keydown", "wheel", "focusin"]) {
  addEventListener(type, () => (usedAt = performance.now()), { capture: true, passive: true });
}

export function isInUse(list) {
  if (document.querySelector("dialog[open]") || list.querySelector("button:hover")) return true;
  return performance.now() - usedAt < RESTING_MS && list.matches(":hover, :has(:focus-visible)");
}
