// Where the page is scrolled to after the address has changed.
// The browser would restore a position before the view has been loaded, when the page is still too short for it.
history.scrollRestoration = "manual";

const SAVE_AFTER_MS = 150;
let saving = null;
// The address whose view is on the screen. The history moves on a while before `hashchange` says so.
let placed = null;

function save() {
  if (location.href === placed) history.replaceState({ scrolled: scrollY }, "");
}

addEventListener("scroll", () => {
  clearTimeout(saving);
  saving = setTimeout(save, SAVE_AFTER_MS);
});
addEventListener("click", save, { capture: true });

/** Call it when the address has changed, and call what it returns when the view has been loaded. */
export function arrive(isSamePage) {
  const [address, scrolled] = [location.href, history.state?.scrolled];
  const turned = isSamePage && document.activeElement.closest(".pager")?.parentElement;
  placed = null;
  if (!isSamePage) scrollTo(0, 0);
  return () => {
    if (scrolled != null) scrollTo(0, scrolled);
    else if (turned && turned.getBoundingClientRect().top < 0) turned.scrollIntoView();
    placed = address;
  };
}
