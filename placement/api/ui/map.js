// The heat map: a list box with one tab stop, a group for each pool or domain, and a cell for each host.

const MOST_NAMED_CELLS = 60;
const MOST_MEDIUM_CELLS = 600;
const MAP_HINT = "Point at a host, or move with the arrow keys and press Enter.";
const IN_SERVICE = ["up", "unmonitored"];

/** The state of a provider, or of the root of a summary, in a list that is empty while it is in service. */
const troubles = ({ effective_state: state }) => (IN_SERVICE.includes(state) ? [] : [state]);

/** The open or else the next window of a status or a summary, in a list that is empty if it has none. */
function maintenanceOf({ maintenance }) {
  if (!maintenance) return [];
  const { name, start, end, reason } = maintenance;
  const span = `from ${moment(start)} until ${end ? moment(end) : "it is deleted"}`;
  return [`maintenance ${name} ${span}${reason ? `: ${reason}` : ""}`];
}

function partTroubles({ parts_out_of_service: parts }) {
  return Object.keys(parts).filter((why) => parts[why]).map((why) => `parts ${why}`);
}

/** A sharing provider is a tree, but not a host. */
function countOf(trees) {
  const sharing = trees.filter((tree) => tree.sharing).length;
  const hosts = counted(trees.length - sharing, "host");
  return sharing ? `${hosts} · ${counted(sharing, "sharing provider")}` : hosts;
}

function sumOf(hosts, resourceClass) {
  const sum = { used: 0, booked: 0, capacity: 0, free: 0 };
  for (const { resources } of hosts) {
    const { used = 0, booked = 0, capacity = 0, free = 0 } = resources[resourceClass] ?? {};
    sum.used += used + booked;
    sum.booked += booked;
    sum.capacity += capacity;
    sum.free += free;
  }
  return sum;
}

function inWords({ used, booked, capacity }, resourceClass) {
  if (!used && !capacity) return `no ${resourceClass || "inventory"}`;
  return `${number(used)} of ${number(capacity)} ${resourceClass} used${booked ? " or booked" : ""}`;
}

/** Idle and full have levels of their own, with four quarters between. */
function heatOf({ used, capacity, free }) {
  if (!free) return used || capacity ? "heat5" : "lacking";
  return `heat${Math.min(4, Math.ceil((4 * used) / capacity))}`;
}

function cellOf(host, resourceClass, isNamed) {
  const stock = sumOf([host], resourceClass);
  const marks = [...troubles(host), ...(host.sharing ? ["sharing"] : [])];
  const parts = partTroubles(host);
  const told = [...marks.filter((mark) => mark !== "maintenance"), ...maintenanceOf(host), ...parts];
  const share = stock.capacity ? `${Math.floor((100 * stock.used) / stock.capacity)}%` : "–";
  const attributes = {
    id: host.uuid,
    role: "option",
    "data-name": host.name,
    class: ["cell", heatOf(stock), ...marks, parts.length ? "degraded" : ""].join(" "),
    "aria-label": `${host.name}: ${[inWords(stock, resourceClass), ...told].join(", ")}`,
  };
  const label = isNamed && [
    element("b", {}, host.name),
    element("span", {}, troubles(host).at(-1) ?? parts.at(-1) ?? share),
  ];
  return element("div", attributes, label);
}

function groupOf(title, hosts, resourceClass, isNamed) {
  const use = inWords(sumOf(hosts, resourceClass), resourceClass);
  return element("div", { role: "group", "aria-label": title },
    element("div", { class: "pool-title", "aria-hidden": true },
      element("b", {}, title), quiet(`${countOf(hosts)} · ${use}`)),
    element("div", { class: "cells" }, hosts.map((host) => cellOf(host, resourceClass, isNamed))));
}

/** Pairs of title and hosts: by their domains of this depth, or at 0 by their pools. */
function groupsOf(hosts, depth) {
  const nameOf = ({ pool, domain }) => (depth ? domain && domain.split("/", depth).join("/") : pool);
  return [...Map.groupBy(hosts, nameOf)]
    .sort(([one], [other]) => (one === null) - (other === null) || inNaturalOrder(one, other))
    .map(([name, own]) => [name ?? `In no ${depth ? "domain" : "pool"}`, own]);
}

/** A host with nothing free is full whatever its share, and one without the class comes last. */
function fullestFirst(hosts, resourceClass) {
  const fullness = new Map(hosts.map((host) => {
    const { used, capacity, free } = sumOf([host], resourceClass);
    return [host, capacity ? Math.max(used / capacity, free ? 0 : 1) : used ? 1 : -1];
  }));
  return hosts.toSorted((one, other) => fullness.get(other) - fullness.get(one));
}

/** It sends "choose", with the host's name, for a click, Enter or Space. */
class HeatMap {
  #box = byId("map");
  #cells = [];
  #current;
  #chosen;

  constructor() {
    const cellAt = (event) => event.target.closest(".cell");
    this.#box.addEventListener("keydown", (event) => this.#press(event));
    this.#box.addEventListener("click", (event) => this.#choose(cellAt(event)));
    this.#box.addEventListener("mouseover", (event) => this.#tell(cellAt(event)));
    this.#box.addEventListener("focus", () => this.#tell(this.#current));
  }

  /** A ranked map is one list, whose tiles all have their names. */
  draw(hosts, resourceClass, depth = 0, isRanked = false) {
    const isNamed = isRanked || hosts.length <= MOST_NAMED_CELLS, sorted = hosts.toSorted(byName);
    const groups = isRanked ? [["Fullest first", fullestFirst(sorted, resourceClass)]] : groupsOf(sorted, depth);
    this.#box.className = isNamed ? "small" : hosts.length <= MOST_MEDIUM_CELLS ? "medium" : "large";
    this.#box.replaceChildren(...groups.map(([title, own]) => groupOf(title, own, resourceClass, isNamed)));
    this.#cells = [...this.#box.querySelectorAll(".cell")];
    const longest = hosts.reduce((most, { name }) => Math.max(most, name.length), 0);
    this.#box.style.setProperty("--letters", longest);
    this.#moveTo(byId(this.#current?.id) ?? byId(this.#chosen) ?? this.#cells[0]);
    this.select(this.#chosen);
    byId("pointed").replaceChildren(quiet(MAP_HINT));
  }

  /** Marks the tile of the host that is open, now and whenever it is drawn. */
  select(uuid) {
    byId(this.#chosen)?.removeAttribute("aria-selected");
    byId(uuid)?.setAttribute("aria-selected", true);
    if (uuid !== this.#chosen) this.#moveTo(byId(uuid));
    this.#chosen = uuid;
  }

  chooseOrFirst(uuid) {
    this.#box.focus();
    this.#choose(byId(uuid) ?? this.#cells[0]);
  }

  reset() {
    this.#current = undefined;
    this.draw([], "");
  }

  #tell(cell) {
    if (cell) byId("pointed").textContent = cell.ariaLabel;
  }

  #moveTo(cell) {
    if (!cell) return;
    this.#current?.classList.remove("current");
    this.#current = cell;
    cell.classList.add("current");
    this.#box.setAttribute("aria-activedescendant", cell.id);
    this.#tell(cell);
  }

  #choose(cell) {
    if (!cell) return;
    this.select(cell.id);
    this.#moveTo(cell);
    this.#box.dispatchEvent(new CustomEvent("choose", { detail: cell.dataset.name }));
  }

  #press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey || !this.#current) return;
    const index = this.#cells.indexOf(this.#current);
    const group = this.#current.closest("[role=group]");
    const target = {
      ArrowLeft: () => this.#cells[index - 1],
      ArrowRight: () => this.#cells[index + 1],
      ArrowUp: () => this.#nearestInNextRow(this.#cells.slice(0, index).reverse()),
      ArrowDown: () => this.#nearestInNextRow(this.#cells.slice(index)),
      PageUp: () => (group.previousSibling ?? group).querySelector(".cell"),
      PageDown: () => group.nextSibling?.querySelector(".cell"),
      Home: () => this.#cells[0],
      End: () => this.#cells.at(-1),
    }[event.key];
    if (target) this.#moveTo(target());
    else if (event.key === "Enter" || event.key === " ") this.#choose(this.#current);
    else return;
    event.preventDefault();
    this.#current.scrollIntoView({ block: "nearest" });
  }

  /** `onward` holds the cells in the direction of travel. Rows depend on the window's width. */
  #nearestInNextRow(onward) {
    const { offsetTop, offsetLeft } = this.#current;
    const top = onward.find((cell) => cell.offsetTop !== offsetTop)?.offsetTop;
    const distance = (cell) => Math.abs(cell.offsetLeft - offsetLeft);
    const row = onward.filter((cell) => cell.offsetTop === top);
    return row.sort((one, other) => distance(one) - distance(other))[0];
  }
}
