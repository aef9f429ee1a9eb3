// A timeline of reservations: a host's in its card, and a pool's or the fleet's in a card of its own.

const MOST_RESERVATIONS = 100;
const MOST_HOST_LINKS = 5;

const reservationsPanel = new Panel("reservations", "reservations-error");

/** Those at risk, and then those that start first. `riskCount` counts all at risk, listed or not. */
async function getReservations(filter, signal) {
  const { reservations: first, next } = await get("reservations", "reservations", { ...filter, limit: MOST_RESERVATIONS }, signal);
  const atRisk = next
    ? await getAll("reservations", "reservations", { ...filter, at_risk: true }, signal)
    : first.filter((each) => each.at_risk);
  const listed = new Set(atRisk.map(({ uuid }) => uuid));
  const reservations = [...atRisk, ...first.filter(({ uuid }) => !listed.has(uuid))].slice(0, MOST_RESERVATIONS);
  return { reservations, next, riskCount: atRisk.length };
}

function loadReservations({ pool }) {
  return reservationsPanel.load(async (signal) => {
    const filter = pool ? { pool } : {};
    const [page, { isPartial }] = await Promise.all([getReservations(filter, signal), identify(signal)]);
    const booked = isPartial && totalsBy("booked", (await summaries(filter, signal)).map(({ resources }) => resources));
    reservationsPanel.content.replaceChildren(timelineOf(page, booked));
  });
}

/** Each of the parts has an amount by class. */
function sumsOf(parts) {
  const sums = new Map();
  for (const [name, amount] of parts.flatMap((each) => Object.entries(each ?? {}))) {
    sums.set(name, (sums.get(name) ?? 0) + amount);
  }
  return sums;
}

/** The sums of one field, such as "used", of inventories by class. */
const totalsBy = (field, inventories) => sumsOf(
  inventories.flatMap(Object.entries).map(([name, inventory]) => ({ [name]: inventory[field] })));

const amountsInWords = (sums) =>
  [...sums].filter(([, amount]) => amount > 0).map(([name, amount]) => `${number(amount)} ${name}`);

/** "4 PCPU" and so on, summed over these providers' allocations. */
const amountsOf = (allocations) => amountsInWords(sumsOf(allocations.map((each) => each?.resources)));

/** A tenant's page lacks others' reservations, so it is given the sums of all that is `booked`. */
function timelineOf(page, booked) {
  const hasAny = page.reservations.length > 0;
  if (!booked) return hasAny ? axisAndBarsOf(page) : note("Nothing is booked.");
  const amounts = amountsInWords(booked).join(", ");
  return element("div", {},
    hasAny && axisAndBarsOf(page),
    note(hasAny ? "Only yours are listed." : "You have none, and those of others are not listed."),
    amounts && element("p", { class: "notice" }, `${hasAny ? "Booked in all" : "Booked by others"}, and not yet claimed: ${amounts}.`));
}

/** The axis runs from now, by the service's clock, to the last end. */
function axisAndBarsOf({ reservations, next, riskCount }) {
  const now = Date.parse(reservations[0].now);
  const last = Math.max(...reservations.map(({ end }) => Date.parse(end)));
  const percent = (time) => Math.max(0, (100 * (Date.parse(time) - now)) / (last - now));
  return element("div", { class: "timeline" },
    riskCount > 0 && element("p", { class: "notice bad" }, `${counted(riskCount, "reservation")} at risk`),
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
