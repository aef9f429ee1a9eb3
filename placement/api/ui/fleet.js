// The fleet card: loading, search and the choice of class, level and order.

const SHORTEST_UUID_PREFIX = 8;

const fleetPanel = new Panel("map", "fleet-error");
const heatMap = new HeatMap();
let fleet = null; // each tree's summary by uuid, kept so that a search need not read them all again
let levels = []; // the topology's, from the widest down
let shownHosts = [];
let fleetLoading;

const folded = (text) => text.normalize().toLowerCase();
const summaries = (query, signal) => getAll("trees/summary", "trees", query, signal);

function loadFleet({ search = "" }) {
  byId("totals").textContent = "Loading…";
  return (fleetLoading = fleetPanel.load(async (signal) => {
    try {
      if (!fleet) {
        const hosts = await summaries({}, signal);
        levels = hosts.some((host) => host.domain) ? (await get("topology", "levels", {}, signal)).levels : [];
        fleet = new Map(hosts.map((host) => [host.uuid, host]));
      }
      shownHosts = search ? await hostsMatching(search, signal) : [...fleet.values()];
    } catch (error) {
      if (!signal.aborted) emptyFleet();
      throw error;
    }
    const pools = [...fleet.values()].map((host) => host.pool);
    for (const id of ["pool", "in-pool"]) offer(byId(id), pools);
    drawFleet(address());
  }));
}

/** Only the service knows the providers beneath a root. The rest is in the summaries. */
async function hostsMatching(search, signal) {
  const queries = [{ search }, ...(isUuid(search) ? [{ in_tree: search }] : [])];
  const found = (await Promise.all(queries.map((query) => summaries(query, signal)))).flat();
  for (const host of found) fleet.set(host.uuid, host);
  const text = folded(search), byProvider = new Set(found.map((host) => host.uuid));
  return [...fleet.values()].filter((host) =>
    byProvider.has(host.uuid)
    || folded(host.pool ?? "").includes(text)
    || `/${folded(host.domain ?? "")}/`.includes(`/${text}/`)
    || (host.maintenance && [folded(host.maintenance.name), "maintenance"].includes(text))
    || (text.length >= SHORTEST_UUID_PREFIX && host.uuid.startsWith(text))
    || [host.state, ...troubles(host), ...partTroubles(host)].some((words) => ` ${words} `.includes(` ${text} `)));
}

function exactMatch(search) {
  const text = folded(search);
  return shownHosts.find(({ name }) => name === search)
    ?? shownHosts.find(({ name }) => folded(name) === text)
    ?? shownHosts.find(({ name }) => text.startsWith(`${folded(name)}:`));
}

function emptyFleet() {
  fleet = null;
  shownHosts = [];
  heatMap.reset();
  byId("totals").textContent = "";
  byId("map-frame").hidden = byId("empty").hidden = true;
}

/** Without a choice, the class is the kind of CPU that most hosts have. */
function offerClasses(chosen) {
  const all = [...fleet.values()].flatMap((host) => Object.keys(host.resources));
  const hostsWith = Map.groupBy(all, (name) => name);
  const [commonCpu] = ["PCPU", "VCPU"]
    .filter((name) => hostsWith.has(name))
    .sort((one, other) => hostsWith.get(other).length - hostsWith.get(one).length);
  offer(byId("class"), hostsWith.keys(), chosen?.toUpperCase() || commonCpu || all[0]);
}

function offerLevels(depth, isRanked) {
  const select = byId("level");
  select.replaceChildren(select.options[0], ...levels.map((level) => new Option(`by ${level}`, level)));
  select.selectedIndex = depth;
  select.hidden = isRanked || !levels.length;
}

function drawFleet({ search = "", class: chosen, level, order }) {
  if (!fleet) return;
  const depth = levels.indexOf(level) + 1, isRanked = order === "fullest";
  offerClasses(chosen);
  offerLevels(depth, isRanked);
  const resourceClass = byId("class").value;
  const isEmpty = !shownHosts.length;
  byId("empty").hidden = !isEmpty || Boolean(search);
  byId("map-frame").hidden = isEmpty;
  byId("totals").textContent = isEmpty
    ? search && `No name, uuid, pool, domain or state matches “${search}”.`
    : totalsOf(shownHosts, resourceClass);
  heatMap.draw(shownHosts, resourceClass, depth, isRanked);
}

function totalsOf(trees, resourceClass) {
  return [
    countOf(trees),
    inWords(sumOf(trees, resourceClass), resourceClass),
    ...troubleCounts(trees.filter((tree) => !tree.sharing), number),
    ...troubleCounts(trees.filter((tree) => tree.sharing), (count) => counted(count, "sharing provider")),
  ].join(" · ");
}

/** "2 disabled" and so on. */
function troubleCounts(trees, countInWords) {
  const all = trees.flatMap((tree) => [...troubles(tree), ...partTroubles(tree).map((each) => `with ${each}`)]);
  return [...Map.groupBy(all.sort(), (trouble) => trouble)]
    .map(([trouble, each]) => `${countInWords(each.length)} ${trouble === "maintenance" ? "in " : ""}${trouble}`);
}

for (const id of ["class", "level", "order"]) {
  byId(id).addEventListener("change", (event) => go({ [id]: event.target.value }));
}
byId("search").addEventListener("keydown", async (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  const search = submitSearch(event.target), loading = fleetLoading;
  await loading;
  if (loading === fleetLoading) heatMap.chooseOrFirst(exactMatch(search)?.uuid);
});
