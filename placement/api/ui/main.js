// The token, the theme and the first load.

const THEME_KEY = "theme";
const rootStyle = document.documentElement.style;

function showSignedIn(isSignedIn) {
  byId("sign-in").hidden = isSignedIn;
  for (const id of ["main", "refresh", "forget"]) byId(id).hidden = !isSignedIn;
}

function showFleet() {
  showSignedIn(true);
  loadFleet();
  loadHost(shownHostUuid);
}

function askForToken(why = "") {
  sessionStorage.removeItem(TOKEN_KEY);
  fleetPanel.clear();
  explainPanel.clear();
  emptyFleet();
  loadHost(null);
  showSignedIn(false);
  byId("sign-in-error").textContent = why;
  byId("token").focus();
}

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
byId("forget").addEventListener("click", () => askForToken());
byId("refresh").addEventListener("click", showFleet);

byId("theme").addEventListener("click", () => {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  rootStyle.colorScheme = (rootStyle.colorScheme || systemTheme) === "dark" ? "light" : "dark";
  sessionStorage.setItem(THEME_KEY, rootStyle.colorScheme);
});

rootStyle.colorScheme = sessionStorage.getItem(THEME_KEY) ?? "";
if (sessionStorage.getItem(TOKEN_KEY)) showFleet();
else askForToken();
