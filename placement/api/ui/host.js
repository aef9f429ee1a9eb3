// The host card: its tree of providers, its consumers, its reservations and its events.

const MOST_EVENTS = 20;

const hostPanel = new Panel("host", "host-error");

function loadHost({ host }) {
  byId("no-host").hidden = Boolean(host);
  if (!host) {
    heatMap.select(undefined);
    return hostPanel.clear();
  }
  return hostPanel.load(async (signal) => {
    const find = async (query) => (await get("trees", "trees", query, signal)).trees[0];
    const tree = (await find({ name: host })) ?? (isUuid(host) ? await find({ in_tree: host }) : undefined);
    const gone = new Error(`There is no host ${host}. It may be retired or renamed: press Refresh, and choose another.`);
    heatMap.select(tree?.uuid);
    if (!tree) throw gone;
    const [consumers, reservations, log, { isPartial }] = await Promise.all([
      getAll("consumers", "consumers", { host: tree.uuid }, signal),
      getReservations({ host: tree.uuid }, signal),
      get("events", "events", { host: tree.uuid, last: MOST_EVENTS }, signal).catch(unlessForbidden),
      identify(signal),
    ]).catch((error) => Promise.reject(error.status === 400 ? gone : error));
    const booked = totalsBy("booked", tree.providers.map(({ inventories }) => inventories));
    hostPanel.content.replaceChildren(
      hostOf(tree, consumers, isPartial),
      element("h3", {}, "Reservations"), timelineOf(reservations, isPartial && booked),
      log ? eventsOf(log.events, isPartial) : "");
  });
}

function eventsOf(events, isPartial) {
  const rows = events.toReversed().map(({ time, summary }) => rowOf(quiet(moment(time)), summary));
  return element("div", { id: "events" },
    element("h3", {}, "Recent events"),
    rows.length ? tableOf(["When", "What"], rows) : !isPartial && note("There are none."),
    isPartial && note(rows.length ? "Only yours are listed." : "You have none here, and others are not listed."));
}

/** On a narrow screen the card lies below the map. */
function revealHost() {
  const card = byId("host-card"), { top } = card.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) card.scrollIntoView();
}

function hostOf({ name, uuid, pool, domain, providers }, consumers, isPartial) {
  const [root] = providers;
  const owners = cpuOwnersOn(providers);
  const children = Map.groupBy(providers.toSorted(byName), (each) => each.parent_provider_uuid);
  const { last_seen: lastSeen } = root.status;
  const others = isPartial ? heldByOthers(providers, consumers) : [];
  const heading = others.length ? "Consumers" : consumers.length ? counted(consumers.length, "consumer") : "No consumers";
  return element("div", {},
    element("div", { class: "row" },
      element("h2", {}, name),
      pool && tag(`pool ${pool}`),
      domain && tag(`domain ${domain}`),
      stateTags(root.status, true)),
    element("div", { class: "quiet" },
      element("code", {}, uuid), lastSeen && ` · seen ${moment(lastSeen)}`),
    maintenanceOf(root.status).map((words) => element("p", { class: "notice" }, words)),
    contentsOf(root, children, owners),
    cpuLegend(providers),
    element("h3", {}, heading),
    consumers.length + others.length > 0 && consumerTable(consumers, providers, owners, others));
}

/** What a consumer holds on each provider, in its old place or in the one that it is moving to. */
const allocationsOn = (providers, { allocations, moving_to: move }) =>
  providers.map(({ uuid }) => allocations[uuid] ?? move?.allocations[uuid]);

/** "4 PCPU" and so on: what is used, less what these consumers hold. */
function heldByOthers(providers, consumers) {
  const used = totalsBy("used", providers.map(({ inventories }) => inventories));
  const own = sumsOf(consumers.flatMap((each) => allocationsOn(providers, each).map((held) => held?.resources)));
  return amountsInWords([...used].map(([name, amount]) => [name, amount - (own.get(name) ?? 0)]));
}

/** The effective state, after the `state` if that is a trouble too. Only a root shows that it is in service. */
function stateTags({ state, effective_state: effective }, isRoot) {
  if (IN_SERVICE.includes(effective)) return isRoot && tag(effective, effective === "up" ? "good" : "");
  return [...new Set([state, effective])].map((word) => !IN_SERVICE.includes(word) && tag(word, "bad"));
}

const traitTag = (trait) => tag(trait, trait === "COMPUTE_STATUS_DISABLED" ? "bad" : "");

function contentsOf(provider, children, owners) {
  const { status, traits, inventories, cpus } = provider;
  const below = children.get(provider.uuid);
  return [
    [status.reason, status.waiting].map((words) => words && element("p", { class: "notice" }, words)),
    traits.length > 0 && element("div", { class: "tags" }, traits.map(traitTag)),
    Object.keys(inventories).sort().map((name) => usageOf(name, inventories[name])),
    cpus?.cores.length > 0 && coresOf(cpus, owners),
    below && element("ul", { class: "tree" }, below.map((each) => branchOf(each, children, owners))),
  ];
}

function branchOf(provider, children, owners) {
  const { name, uuid, traits, status } = provider;
  return element("li", { class: traits.includes("HW_NUMA_ROOT") ? "numa" : "" },
    element("div", { class: "row" },
      element("b", { title: uuid }, name), stateTags(status, false)),
    contentsOf(provider, children, owners));
}

function usageOf(resourceClass, { used: claimed, booked, free, capacity, total, reserved, allocation_ratio: ratio }) {
  const used = claimed + booked;
  const facts = `total ${number(total)}, reserved ${number(reserved)}${ratio === 1 ? "" : `, ratio ${ratio}`}`;
  const left = used > capacity
    ? element("b", { class: "bad" }, `${number(used - capacity)} over`)
    : `${booked ? `${number(booked)} booked, ` : ""}${number(free)} free`;
  return element("div", { class: "usage" },
    element("span", {}, resourceClass),
    bar(free ? used : Math.max(used, capacity), capacity),
    element("span", {}, left, quiet(` of ${number(capacity)}`)),
    element("small", { class: "quiet" }, facts));
}

function consumerTable(consumers, providers, owners, others) {
  const place = ({ uuid }) => owners.get(uuid) ?? owners.size;
  const rows = consumers.toSorted((one, other) => place(one) - place(other)).map((each) => rowOf(
    owners.has(each.uuid) && ownerMark(owners.get(each.uuid)),
    consumerOf(each),
    lines(amountsOf(allocationsOn(providers, each)))));
  if (others.length) rows.push(rowOf("", lines(["Others", quiet("This token is not told who they are.")]), lines(others)));
  return tableOf([owners.size ? "CPUs" : "", "Consumer", "Holds here"], rows);
}

byId("map").addEventListener("choose", (event) => go({ host: event.detail }));
