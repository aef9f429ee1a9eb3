// A timeline of reservations: a host's in its card, and a pool's or the fleet's in a card of its own.

const MOST_RESERVATIONS = 100;
const MOST_HOST_LINKS = 5;

const reservationsPanel = new Panel("reservations", "reservations-error");

const getReservations = (filter, signal) =>
  get("reservations", "reservations", { ...filter, limit: MOST_RESERVATIONS }, signal);

function loadReservations({ pool }) {
  return reservationsPanel.load(async (signal) => {
    const page = await getReservations(pool ? { pool } : {}, signal);
    reservationsPanel.content.replaceChildren(timelineOf(page));
  });
}

/** "4 PCPU" and so on, summed over these providers' allocations. */
function amountsOf(allocations) {
  const sums = new Map();
  for (const [name, amount] of allocations.flatMap((each) => Object.entries(each?.resources ?? {}))) {
    sums.set(name, (sums.get(name) ?? 0) + amount);
  }
  return [...sums].map(([name, amount]) => `${number(amount)} ${name}`);
}

/** The axis runs from now, by the service's clock, to the last end. */
function timelineOf({ reservations, next }) {
  if (!reservations.length) return element("p", { class: "quiet" }, "Nothing is booked.");
  const now = Date.parse(reservations[0].now);
  const last = Math.max(...reservations.map(({ end }) => Date.parse(end)));
  const percent = (time) => Math.max(0, (100 * (Date.parse(time) - now)) / (last - now));
  return element("div", { class: "timeline" },
    element("div", { class: "axis quiet" }, element("span", {}, "now"), element("span", {}, moment(last))),
    element("ol", { class: "listing" }, reservations.map((each) => reservationOf(each, percent))),
    next && element("p", { class: "notice" },
      `These are the first ${reservations.length}. For all, run placement reservation list.`));
}

function reservationOf({ uuid, project_id: project, start, end, state, at_risk: risk, placements }, percent) {
  const span = bar(percent(end) - percent(start), 100);
  span.firstChild.style.marginLeft = `min(${percent(start)}%, 100% - 3px)`;
  const hosts = [...new Map(placements.map(({ host }) => [host.uuid, host])).values()];
  const others = hosts.length - MOST_HOST_LINKS;
  return element("li", { class: risk ? "at-risk" : "" },
    element("div", { class: "row" },
      element("b", {}, project),
      amountsOf(placements.flatMap((copy) => Object.values(copy.allocations))).join(", "),
      hosts.slice(0, MOST_HOST_LINKS).map(hostLink), others > 0 && quiet(`and ${number(others)} more`),
      tag(state), risk && tag("at risk", "bad")),
    span,
    element("div", { class: "quiet" }, `${moment(start)} to ${moment(end)} · `, element("code", {}, uuid)),
    risk && element("div", { class: "bad" }, risk));
}

byId("pool").addEventListener("change", (event) => go({ pool: event.target.value }));
