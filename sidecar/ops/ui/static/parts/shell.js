// What surrounds every view: navigation, the connection's state, and errors.
import { token } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { here, link } from "../lib/route.js";
import { isDark, toggleTheme } from "../lib/theme.js";
import { MENU } from "../views/index.js";
import { refresh } from "./actions.js";
import { HEADING_CHARACTERS, name, notice } from "./basics.js";
import { icon } from "./icons.js";

const STATES = {
  connecting: ["Connecting", "quiet"],
  live: ["Live", "good"],
  late: ["Waiting", "warn"],
  failed: ["Not live", "bad"],
  closed: ["Closed", "warn"],
  offline: ["Offline", "bad"],
  forbidden: ["Refused", "bad"],
};

export function shell(connection, loader, controls) {
  const { view, params, data } = loader;
  const title = view.title(loader.wanted);
  return [
    h("button.skip", { onclick: () => document.querySelector("main").focus() }, "Skip to content"),
    h(
      "header.side",
      h("a.brand", { href: link("fleet") }, h("img", { src: "ui/icon.svg", alt: "" }), "agent-sidecar"),
      h(
        "nav",
        { "aria-label": "Views" },
        MENU.map((group) => menuGroup(group, view.parent?.name ?? here().view)),
      ),
      footer(connection, stateOf(connection, loader), controls),
    ),
    h(
      "main",
      { tabindex: -1, "aria-busy": params !== loader.wanted && "true" },
      h(
        "div.page",
        { key: title },
        h(
          "div.heading",
          h(
            "div.titles",
            view.parent && h("a.crumb", { href: link(view.parent.name) }, `‹ ${view.parent.label}`),
            h("h1", name(title, HEADING_CHARACTERS)),
            view.about && h("p.muted", view.about),
          ),
          data && h("div.actions", view.actions?.(data, params)),
        ),
        data
          ? view.render(data, params)
          : !loader.error && !["offline", "forbidden"].includes(connection.state) && h("p.loading", "Loading…"),
      ),
      // Below the page, so that no row moves when it comes or goes.
      h(
        "div.banners",
        h("p.held", "Rows keep their places while you are on them. Move away to see the latest order."),
        trouble(connection, loader),
      ),
    ),
  ];
}

function menuGroup([heading, views], current) {
  const item = ([name, view]) =>
    h("a", { href: link(name), "aria-current": name === current && "page" }, icon(name), view.title({}));
  return [h("span.group", heading), Object.entries(views).map(item)];
}

/** "Live" needs more than the stream: what is shown must have been loaded too. */
function stateOf({ state }, { error, isLate }) {
  if (state !== "live") return state;
  if (error && error.code !== "not_found") return "failed";
  return isLate ? "late" : "live";
}

function footer({ namespace, agent, version }, state, { paint, signOut }) {
  const [label, tone] = STATES[state];
  const tool = (name, title, onclick) => h("button.tool", { title, "aria-label": title, onclick }, icon(name));
  const switchTheme = () => {
    toggleTheme();
    paint();
  };
  return h(
    "div.connection",
    namespace && h("p.origin", h("strong", namespace), `through ${agent} · v${version}`),
    h("span.pulse", { class: tone, role: "status" }, label),
    tool("refresh", "Refresh", refresh),
    tool("theme", `Use the ${isDark() ? "light" : "dark"} theme`, switchTheme),
    token.get() && tool("leases", "Forget the token", signOut),
  );
}

function trouble({ state, reason }, { view, data, error }) {
  const stale = data && " What is shown may be out of date.";
  if (state === "offline") return notice("bad", "Offline. Reconnecting…", [reason, stale]);
  if (state === "forbidden") {
    const again = h("button.button", { onclick: () => location.reload() }, "Try again");
    const advice = 'Open the dashboard of another sidecar, or add operator = ["view"] to the policy of this one.';
    const text = reason.fields.right ? advice : reason.message;
    return notice("bad", "This sidecar may not show the namespace.", text, [again]);
  }
  if (state === "closed") return notice("warn", "The namespace is closed, and nothing is dispatched.", [reason, stale]);
  if (!error) return null;
  const title = error.code === "not_found" ? "Not found" : "This could not be loaded.";
  return notice("bad", title, [error.message, stale], [
    h("button.button", { onclick: refresh }, "Try again"),
    h("a.button", { href: link(view.parent?.name ?? here().view) }, "Start over"),
  ]);
}
