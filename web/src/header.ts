// The bar above every view: where to go, and which time to look at.
import { token } from "./api.ts";
import { h } from "./dom.ts";
import { duration, localIso } from "./format.ts";
import { type Place, changed, go, link, spanOf } from "./location.ts";
import { isDark } from "./theme.ts";
import { button, select } from "./widgets.ts";

const SECTIONS: [title: string, ...views: string[]][] = [
  ["Fleet", "fleet", "gpu", "job"],
  ["Findings", "findings", "finding"],
  ["Cost", "cost"],
  ["Explore", "explore"],
  ["Status", "status"],
];
const RANGES = [300, 900, 3600, 2 * 3600, 6 * 3600, 86_400, 7 * 86_400, 30 * 86_400];

function timeControls(params: URLSearchParams): HTMLElement[] {
  const { range, end } = spanOf(params);
  const ranges = [...new Set([...RANGES, range])].sort((a, b) => a - b);
  const until = h("input", {
    type: "datetime-local",
    id: "until",
    step: 1,
    value: end === undefined ? "" : localIso(end).slice(0, 19),
    "aria-label": "Until",
    title: Intl.DateTimeFormat().resolvedOptions().timeZone,
  });
  const shown = until.value;
  // It changes with each digit that is typed, so it counts only once it is left.
  const apply = () => {
    if (until.value && until.value !== shown) go(changed({ end: new Date(until.value).getTime() / 1000, at: null }));
  };
  until.onblur = apply;
  until.onkeydown = (event) => {
    if (event.key === "Enter") apply();
  };
  const ends: [string, string][] = [
    ["newest", "now"],
    ["fixed", "a set time"],
  ];
  return [
    select(
      "Range",
      ranges.map((seconds) => [String(seconds), duration(seconds)]),
      String(range),
      (value) => go(changed({ range: value })),
    ),
    select("until", ends, end === undefined ? "newest" : "fixed", (value) =>
      go(changed({ end: value === "fixed" ? Math.floor(Date.now() / 1000) : null, at: null })),
    ),
    ...(end === undefined ? [] : [until]),
  ];
}

export interface HeaderActions {
  switchTheme: () => void;
  signOut: () => void;
}

/** With no `place`, it offers nowhere to go. */
export function header(place: Place | undefined, actions: HeaderActions): HTMLElement {
  const sections = SECTIONS.map(([title, ...views]) =>
    h("a", { href: link(views[0] ?? ""), "aria-current": views.includes(place?.view ?? "") && "page" }, title),
  );
  const theme = button(isDark() ? "Light" : "Dark", actions.switchTheme);
  theme.id = "theme";
  return h(
    "header",
    { class: "top" },
    h("a", { class: "brand", href: "#/fleet" }, "Kiln"),
    place && h("nav", { "aria-label": "Views" }, sections),
    h(
      "div",
      { class: "tools" },
      place && !["status", "finding"].includes(place.view) && timeControls(place.params),
      theme,
      token.get() !== null && button("Sign out", actions.signOut),
    ),
  );
}
