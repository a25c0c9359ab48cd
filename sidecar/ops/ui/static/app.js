// Joins the address, the live connection and the views.
import { token } from "./lib/api.js";
import { render, renderAfresh } from "./lib/dom.js";
import { follow } from "./lib/live.js";
import { Loader } from "./lib/loader.js";
import { setRights } from "./lib/rights.js";
import { filtersOf, here, shown } from "./lib/route.js";
import { arrive } from "./lib/scroll.js";
import { applyTheme } from "./lib/theme.js";
import { closeDialogs, setDialogsAside } from "./parts/dialog.js";
import { shell } from "./parts/shell.js";
import { signIn } from "./parts/sign-in.js";
import { viewNamed } from "./views/index.js";

const root = document.getElementById("app");
// `state` is connecting, live, closed, offline, locked or forbidden.
let connection = { state: "connecting" };
let loader = null;
let hangUp = () => {};
let paintedParams = null;
// Sets the scroll position, once the page that it belongs to has been loaded.
let place = null;

function paint() {
  const { view, params, wanted, data } = loader;
  const isLocked = connection.state === "locked";
  document.title = `${isLocked ? "Sign in" : view.title(wanted)} · agent-sidecar`;
  Object.assign(shown, { page: params.page, filters: filtersOf(view, params) });
  const page = isLocked ? signIn(connection.refusal, useToken) : shell(connection, loader, { paint, signOut });
  (params === paintedParams ? render : renderAfresh)(root, page);
  paintedParams = params;
  setDialogsAside(isLocked);
  if (place && !isLocked && params === wanted && data) {
    place();
    place = null;
  }
}

async function refresh() {
  if (!["connecting", "locked", "forbidden"].includes(connection.state)) await loader.refresh();
}

function navigate() {
  const [{ view: name, params }, earlier] = [here(), loader];
  const view = viewNamed(name);
  const isSamePage = earlier?.view === view && view.title(params) === view.title(earlier.wanted);
  closeDialogs();
  earlier?.close();
  loader = new Loader(view, params, paint, isSamePage ? earlier : null);
  place = arrive(isSamePage);
  paint();
  refresh();
  if (earlier && !isSamePage) document.querySelector("main")?.focus({ preventScroll: true });
}

function hear(event, data) {
  if (event === "locked") return lock();
  if (event === "status") {
    connection = { ...data, state: data.ready ? "live" : "closed" };
    setRights(data);
  }
  if (event === "offline") connection = { ...connection, state: "offline", reason: data };
  if (event === "forbidden") connection = { state: "forbidden", reason: data };
  if (connection.state === "live" || event === "status") refresh();
  if (event !== "changed") paint();
}

function lock() {
  hangUp();
  if (connection.state === "locked" && !token.get()) return;
  const refusal = connection.namespace ? "The token has been changed. Enter the new one." : "That token was refused.";
  connection = { state: "locked", refusal: token.get() && refusal };
  token.forget();
  paint();
  document.getElementById("token").select();
  document.getElementById("token").focus();
}

function tick() {
  if (document.hidden) return;
  if (connection.state === "live" && loader.isDue) refresh();
  paint();
}

// A hidden tab hangs up: it needs no news, and a browser has only six connections to each host.
function connect() {
  hangUp();
  if (document.hidden) return;
  // What a tab showed before it was hidden is not live until it has been loaded again.
  if (connection.state === "live") connection = { ...connection, state: "connecting" };
  hangUp = follow(hear);
  paint();
}

function useToken(value) {
  token.set(value);
  connect();
}

function signOut() {
  token.forget();
  location.reload();
}

applyTheme();
navigate();
connect();
addEventListener("hashchange", navigate);
addEventListener("refresh", (event) => refresh().then(event.detail));
addEventListener("locked", lock);
document.addEventListener("visibilitychange", () => connection.state === "locked" || connect());
// Ages and running bars move with the clock.
setInterval(tick, 1000);
