// Shows the view that the address names, and draws it anew whenever that changes.
import { apiEvents, token } from "./api.ts";
import { forgetDiagnoses } from "./doctor.ts";
import { type Child, h } from "./dom.ts";
import { header } from "./header.ts";
import { type Place, type Visit, adoptPrometheusLink, here, link } from "./location.ts";
import { applyTheme, onSystemThemeChange, switchTheme } from "./theme.ts";
import { costView } from "./views/cost.ts";
import { exploreView } from "./views/explore.ts";
import { findingView } from "./views/finding.ts";
import { findingsView } from "./views/findings.ts";
import { fleetView } from "./views/fleet.ts";
import { gpuView } from "./views/gpu.ts";
import { jobView } from "./views/job.ts";
import { signInView } from "./views/sign_in.ts";
import { statusView } from "./views/status.ts";
import { empty, heading } from "./widgets.ts";

type View = (visit: Visit) => Child;

const VIEWS = new Map<string, View>([
  ["fleet", fleetView],
  ["findings", findingsView],
  ["finding", findingView],
  ["gpu", gpuView],
  ["job", jobView],
  ["cost", costView],
  ["explore", exploreView],
  ["status", statusView],
]);
const unknownView: View = () => [heading("No such view"), empty(h("a", { href: link("fleet") }, "Go to the fleet"))];

let leaving = new AbortController();
let shownView: string | undefined;

// To the control that had it, once that is there again, unless the user has moved on.
function returnFocus(id: string, main: HTMLElement, signal: AbortSignal): void {
  const observer = new MutationObserver(look);
  function look(): void {
    const control = document.getElementById(id);
    if (control && document.activeElement === main) control.focus({ preventScroll: true });
    if (control) observer.disconnect();
  }
  observer.observe(main, { childList: true, subtree: true });
  signal.addEventListener("abort", () => observer.disconnect());
  look();
}

function show(view: View, place?: Place): void {
  leaving.abort();
  leaving = new AbortController();
  applyTheme();
  const focused = document.activeElement?.id ?? "";
  const main = h("main", { tabindex: -1 }, view({ params: here().params, signal: leaving.signal }));
  document.body.replaceChildren(header(place, actions), main);
  (main.querySelector<HTMLElement>("form input") ?? (shownView ? main : null))?.focus({ preventScroll: true });
  if (focused) returnFocus(focused, main, leaving.signal);
  if (place?.view !== shownView) scrollTo(0, 0);
  shownView = place?.view;
}

function showAddress(): void {
  const place = here();
  show(VIEWS.get(place.view) ?? unknownView, place);
}

function askForToken(): void {
  const wasRefused = token.get() !== null;
  token.forget();
  forgetDiagnoses();
  if (shownView !== undefined) show(() => signInView(wasRefused, showAddress));
}

const actions = {
  switchTheme(): void {
    switchTheme();
    showAddress();
  },
  signOut(): void {
    token.forget();
    forgetDiagnoses();
    showAddress();
  },
};

adoptPrometheusLink();
addEventListener("hashchange", showAddress);
apiEvents.addEventListener("unauthorized", askForToken);
onSystemThemeChange(showAddress);
showAddress();
