// The fleet card: loading, search and the choice of class.

const TYPING_PAUSE_MS = 200;

const fleetPanel = new Panel("map", "fleet-error");
const heatMap = new HeatMap();
let shownHosts = [];
let typingTimer;

function loadFleet() {
  clearTimeout(typingTimer);
  const search = byId("search").value.trim();
  byId("totals").textContent = "Loading…";
  return fleetPanel.load(async (signal) => {
    try {
      shownHosts = await getAll("trees/summary", "trees", search ? { search } : {}, signal);
    } catch (error) {
      if (!signal.aborted) emptyFleet();
      throw error;
    }
    offerClasses();
    drawFleet();
  });
}

function emptyFleet() {
  shownHosts = [];
  heatMap.reset();
  byId("totals").textContent = "";
  byId("map-frame").hidden = byId("empty").hidden = true;
}

/** The choice outlasts a search. At first it is the kind of CPU that most hosts have. */
function offerClasses() {
  const select = byId("class");
  const all = shownHosts.flatMap((host) => Object.keys(host.resources));
  const hostsWith = Map.groupBy(all, (name) => name);
  const [commonCpu] = ["PCPU", "VCPU"]
    .filter((name) => hostsWith.has(name))
    .sort((one, other) => hostsWith.get(other).length - hostsWith.get(one).length);
  const chosen = select.value || commonCpu || all[0];
  const names = [...new Set([chosen, ...hostsWith.keys()])].filter(Boolean).sort();
  select.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
}

function drawFleet() {
  const resourceClass = byId("class").value;
  const search = byId("search").value.trim();
  const isEmpty = !shownHosts.length;
  byId("empty").hidden = !isEmpty || Boolean(search);
  byId("map-frame").hidden = isEmpty;
  byId("totals").textContent = isEmpty
    ? search && `No provider has “${search}” in its name.`
    : totalsOf(shownHosts, resourceClass);
  heatMap.draw(shownHosts, resourceClass);
}

function totalsOf(hosts, resourceClass) {
  const troubled = Map.groupBy(hosts.flatMap(troubles).sort(), (trouble) => trouble);
  return [
    counted(hosts.length, "host"),
    inWords(sumOf(hosts, resourceClass), resourceClass),
    ...[...troubled].map(([trouble, each]) => `${number(each.length)} ${trouble}`),
  ].join(" · ");
}

byId("class").addEventListener("change", drawFleet);
byId("search").addEventListener("input", () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(loadFleet, TYPING_PAUSE_MS);
});
byId("search").addEventListener("keydown", async (event) => {
  if (event.key !== "Enter") return;
  await loadFleet();
  heatMap.chooseFirst();
});
