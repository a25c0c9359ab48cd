// Joins the address, the live connection and the views.
import { token } from "./lib/api.js";
import { render } from "./lib/dom.js";
import { follow } from "./lib/live.js";
import { Loader } from "./lib/loader.js";
import { here } from "./lib/route.js";
import { applyTheme } from "./lib/theme.js";
import { shell } from "./parts/shell.js";
import { signIn } from "./parts/sign-in.js";
import { viewNamed } from "./views/index.js";

const root = document.getElementById("app");
// `state` is connecting, live, closed, offline, locked or forbidden.
let connection = { state: "connecting" };
let loader = null;
let hangUp = () => {};

function paint() {
  const isLocked = connection.state === "locked";
  document.title = `${isLocked ? "Sign in" : loader.view.title(loader.wanted)} · agent-sidecar`;
  render(root, isLocked ? signIn(connection.wasRefused, useToken) : shell(connection, loader, { paint, signOut }));
}

function refresh() {
  if (!["connecting", "locked", "forbidden"].includes(connection.state)) loader.refresh();
}

function navigate() {
  const [{ view: name, params }, earlier] = [here(), loader];
  const view = viewNamed(name);
  const isSamePage = earlier?.view === view && view.title(params) === view.title(earlier.wanted);
  earlier?.close();
  loader = new Loader(view, params, paint, isSamePage ? earlier : null);
  paint();
  refresh();
  if (earlier && !isSamePage) {
    document.querySelector("main")?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

function hear(event, data) {
  if (event === "status") connection = { ...data, state: data.ready ? "live" : "closed" };
  if (event === "offline") connection = { ...connection, state: "offline", reason: data };
  if (event === "forbidden") connection = { state: "forbidden", reason: data };
  if (event === "locked") {
    connection = { state: "locked", wasRefused: token.get() !== null };
    token.forget();
  }
  if (event !== "changed") paint();
  if (event === "locked") document.getElementById("token").focus();
  if (connection.state === "live" || event === "status") refresh();
}

// A hidden tab hangs up: it needs no news, and a browser has only six connections to each host.
function connect() {
  hangUp();
  if (!document.hidden) hangUp = follow(hear);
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
addEventListener("refresh", refresh);
document.addEventListener("visibilitychange", () => connection.state === "locked" || connect());
// Ages and running bars move with the clock. This asks the sidecar nothing.
setInterval(() => document.hidden || paint(), 1000);
