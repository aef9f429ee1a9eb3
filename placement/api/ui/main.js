// The token, the theme, and keeping the page in step with its address.

const THEME_KEY = "theme";
const rootStyle = document.documentElement.style;
// What draws each part of the page, and the keys of the address that it depends on.
const VIEWS = [
  [drawFleet, ["class", "level", "order"]],
  [loadFleet, ["search"]],
  [loadHost, ["host"]],
  [loadConsumers, ["consumer"]],
  [loadExplanation, QUESTION_KEYS],
  [loadReservations, ["pool"]],
  [loadQuotas, []],
];
let shown = {};

/** Draws the parts that depend on these keys, or else all parts afresh. */
async function show(keys) {
  shown = address();
  document.title = [shown.host, "Fleet Placement"].filter(Boolean).join(" · ");
  if (!sessionStorage.getItem(TOKEN_KEY)) return;
  if (!keys) fleet = null;
  const due = VIEWS.filter(([, own]) => !keys || own.some((key) => keys.includes(key)));
  await Promise.all(due.map(([draw]) => draw(shown)));
  if (keys?.includes("host") && shown.host) revealHost();
}

function fillControls() {
  const state = address();
  typingTimers.forEach((timer) => clearTimeout(timer));
  for (const control of document.querySelectorAll("main [name]")) {
    const value = state[control.name] ?? "";
    if (control.options && ![...control.options].some((option) => option.value === value) && value) {
      control.add(new Option(value, value));
    }
    control.value = value;
  }
}

function showSignedIn(isSignedIn) {
  byId("sign-in").hidden = isSignedIn;
  for (const id of ["main", "refresh", "forget"]) byId(id).hidden = !isSignedIn;
}

async function showFleet() {
  showSignedIn(true);
  fillControls();
  await show();
  if (shown.host && !scrollY) revealHost();
}

function askForToken(why = "") {
  sessionStorage.removeItem(TOKEN_KEY);
  for (const panel of [fleetPanel, hostPanel, consumersPanel, explainPanel, reservationsPanel, quotasPanel]) panel.clear();
  for (const id of ["pool", "in-pool", "class", "level"]) offer(byId(id), [], "");
  emptyFleet();
  showViewer({});
  showSignedIn(false);
  byId("sign-in-error").textContent = why;
  byId("token").focus();
}

addEventListener("navigated", (event) => show(event.detail));
addEventListener("popstate", () => {
  const state = address();
  fillControls();
  show(Object.keys({ ...shown, ...state }).filter((key) => shown[key] !== state[key]));
});

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const token = byId("token").value.trim();
  event.target.reset();
  if (!/^[ -~]+$/.test(token)) return askForToken("A token is plain ASCII. Copy it again.");
  sessionStorage.setItem(TOKEN_KEY, token);
  showFleet();
  byId("search").focus();
});
addEventListener("token-refused", () =>
  askForToken("The service refused that token. It may be mistyped, expired or revoked."));
byId("forget").addEventListener("click", () => {
  askForToken();
  go(Object.fromEntries(Object.keys(address()).map((key) => [key, ""])));
});
byId("refresh").addEventListener("click", () => show());

byId("theme").addEventListener("click", () => {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  rootStyle.colorScheme = (rootStyle.colorScheme || systemTheme) === "dark" ? "light" : "dark";
  sessionStorage.setItem(THEME_KEY, rootStyle.colorScheme);
});

byId("reference").href = new URL("docs", API_ROOT);
rootStyle.colorScheme = sessionStorage.getItem(THEME_KEY) ?? "";
if (sessionStorage.getItem(TOKEN_KEY)) showFleet();
else askForToken();
