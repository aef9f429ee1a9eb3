// The host card: its tree of providers, and its consumers.

const hostPanel = new Panel("host", "host-error");
let shownHostUuid = null;

const moment = (iso) =>
  new Date(iso).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

function loadHost(uuid) {
  shownHostUuid = uuid;
  byId("no-host").hidden = Boolean(uuid);
  if (!uuid) return hostPanel.clear();
  return hostPanel.load(async (signal) => {
    const [{ trees }, consumers] = await Promise.all([
      get("trees", { in_tree: uuid }, signal),
      getAll("consumers", "consumers", { host: uuid }, signal),
    ]);
    if (!trees.length) throw new Error("This host no longer exists.");
    hostPanel.content.replaceChildren(hostOf(trees[0], consumers));
  });
}

function hostOf({ name, uuid, pool, providers }, consumers) {
  const [root] = providers;
  const owners = cpuOwnersOn(providers);
  const children = Map.groupBy(providers.toSorted(byName), (each) => each.parent_provider_uuid);
  const { state, last_seen: lastSeen } = root.status;
  return element("div", {},
    element("div", { class: "row" },
      element("h2", {}, name),
      pool && tag(`pool ${pool}`),
      !troubles(root.status).includes(state) && tag(state, state === "up" ? "good" : ""),
      troubles(root.status).map((trouble) => tag(trouble, "bad"))),
    element("div", { class: "quiet" },
      element("code", {}, uuid), lastSeen && ` · seen ${moment(lastSeen)}`),
    contentsOf(root, children, owners),
    providers.some(({ cpus }) => cpus?.cores.length) && cpuLegend(),
    element("h3", {}, consumers.length ? counted(consumers.length, "consumer") : "No consumers"),
    consumers.length > 0 && consumerTable(consumers, providers, owners));
}

function contentsOf(provider, children, owners) {
  const { status, traits, inventories, cpus } = provider;
  const below = children.get(provider.uuid);
  return [
    [status.reason, status.waiting].map((note) => note && element("p", { class: "notice" }, note)),
    traits.length > 0 && element("div", { class: "tags" }, traits.map((trait) => tag(trait))),
    Object.keys(inventories).sort().map((name) => usageOf(name, inventories[name])),
    cpus?.cores.length > 0 && coresOf(cpus, owners),
    below && element("ul", { class: "tree" }, below.map((each) => branchOf(each, children, owners))),
  ];
}

function branchOf(provider, children, owners) {
  const { name, uuid, traits, status } = provider;
  return element("li", { class: traits.includes("HW_NUMA_ROOT") ? "numa" : "" },
    element("div", { class: "row" },
      element("b", { title: uuid }, name), troubles(status).map((trouble) => tag(trouble, "bad"))),
    contentsOf(provider, children, owners));
}

function usageOf(resourceClass, { used: claimed, booked, capacity, total, reserved, allocation_ratio: ratio }) {
  const used = claimed + booked;
  const title = `${number(claimed)} used, ${number(booked)} booked; total ${number(total)}, reserved ${number(reserved)}, ratio ${ratio}`;
  const left = used > capacity
    ? element("b", { class: "bad" }, `${number(used - capacity)} over`)
    : `${booked ? `${number(booked)} booked, ` : ""}${number(capacity - used)} free`;
  return element("div", { class: "usage", title },
    element("span", {}, resourceClass),
    bar(used, capacity),
    element("span", {}, left, quiet(` of ${number(capacity)}`)));
}

function consumerTable(consumers, providers, owners) {
  const place = ({ uuid }) => owners.get(uuid) ?? owners.size;
  const rows = consumers.toSorted((one, other) => place(one) - place(other));
  const headings = [owners.size ? "CPUs" : "", "Consumer", "Holds here"];
  return element("table", {},
    element("thead", {}, element("tr", {}, headings.map((text) => element("th", {}, text)))),
    element("tbody", {}, rows.map((each) => consumerRow(each, providers, owners))));
}

function consumerRow(consumer, providers, owners) {
  const held = new Map();
  for (const { uuid } of providers) {
    for (const [name, amount] of Object.entries(consumer.allocations[uuid]?.resources ?? {})) {
      held.set(name, (held.get(name) ?? 0) + amount);
    }
  }
  const facts = [consumer.consumer_type, `${consumer.project_id}/${consumer.user_id}`];
  const times = [`since ${moment(consumer.created_at)}`];
  if (consumer.expires_at) times.push(`until ${moment(consumer.expires_at)}`);
  return element("tr", {},
    element("td", {}, owners.has(consumer.uuid) && ownerMark(owners.get(consumer.uuid))),
    element("td", {},
      element("code", {}, consumer.uuid),
      element("div", { class: "quiet" }, [...facts, ...times].join(" · "))),
    element("td", {}, [...held].map(([name, amount]) => element("div", {}, `${number(amount)} ${name}`))));
}

byId("map").addEventListener("choose", (event) => loadHost(event.detail));
