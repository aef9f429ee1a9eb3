// A provider's CPUs, core by core. Each owner has a letter as well as a colour.

const GOLDEN_ANGLE = 137.5;

/** "0-2,8" gives 0, 1, 2 and 8. */
function idsIn(cpuList) {
  return cpuList.split(",").filter(Boolean).flatMap((range) => {
    const [first, last = first] = range.split("-").map(Number);
    return Array.from({ length: last - first + 1 }, (_, step) => first + step);
  });
}

/** A to Z, then AA. */
function letterOf(index) {
  return (index < 26 ? "" : letterOf(Math.floor(index / 26) - 1)) + String.fromCharCode(65 + (index % 26));
}

/** The uuid of each consumer that has CPUs on these providers, with its place among them. */
function cpuOwnersOn(providers) {
  const uuids = new Set(providers.flatMap(({ cpus }) => Object.keys(cpus?.assigned ?? {})));
  return new Map([...uuids].map((uuid, index) => [uuid, index]));
}

function ownerMark(index, attributes = {}, prefix = "") {
  const letter = element("b", {}, letterOf(index));
  const mark = element("span", { class: "cpu owned", ...attributes }, prefix, letter);
  mark.style.setProperty("--hue", 250 + index * GOLDEN_ANGLE);
  return mark;
}

function coresOf({ cores, reserved, assigned, assigned_to_others: others = "", offline, missing }, owners) {
  const taken = new Set(idsIn(others));
  const ownerOf = new Map(
    Object.entries(assigned).flatMap(([uuid, list]) => idsIn(list).map((id) => [id, uuid])),
  );
  const cpu = (id) => {
    const owner = ownerOf.get(id);
    const state = taken.has(id) ? "taken" : reserved.includes(id) ? "reserved" : "free";
    const isOffline = offline.includes(id) || missing.includes(id);
    const words = [!missing.includes(id) && (owner ?? state), isOffline && "offline"];
    const attributes = { role: "img", title: `CPU ${id}: ${words.filter(Boolean).join(", ")}` };
    const mark = owner
      ? ownerMark(owners.get(owner), attributes, `${id} `)
      : element("span", { class: `cpu ${state}`, ...attributes }, `${id}`);
    mark.classList.toggle("offline", isOffline);
    return mark;
  };
  return element("div", { class: "cores" },
    [...cores, ...missing.map((id) => [id])].map((threads) => element("div", { class: "core" }, threads.map(cpu))));
}

function cpuLegend(providers) {
  const has = (key) => providers.some(({ cpus }) => cpus?.[key]?.length);
  return (has("cores") || has("missing")) && element("ul", { class: "legend", "aria-hidden": true },
    element("li", {}, element("span", { class: "cpu" }, "0"), "free"),
    element("li", {}, element("span", { class: "cpu reserved" }, "0"), "reserved"),
    element("li", {}, ownerMark(0, {}, "0 "), "held by A"),
    has("assigned_to_others") && element("li", {}, element("span", { class: "cpu taken" }, "0"), "taken by others"),
    (has("offline") || has("missing")) && element("li", {}, element("span", { class: "cpu offline" }, "0"), "offline"),
    element("li", {}, "A column is one core."));
}
