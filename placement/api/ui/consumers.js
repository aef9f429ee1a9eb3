// Whose view this is, and the consumers that it may see, with their hosts.

const CONSUMERS_AT_ONCE = 100;

const consumersPanel = new Panel("consumers", "consumers-error");

function loadConsumers({ consumer: search = "" }) {
  return consumersPanel.load(async (signal) => {
    const [viewer, page] = await Promise.all([
      identify(signal), get("consumers", "consumers", { search, limit: CONSUMERS_AT_ONCE }, signal),
    ]);
    showViewer(viewer);
    if (page.consumers.length) return showConsumers(page, []);
    const none = search ? `No name, project or uuid matches “${search}”.` : viewer.isPartial ? "You have none." : "There are none.";
    consumersPanel.content.replaceChildren(note(none));
  });
}

function showViewer({ user_id: user, roles, schedules_for: only, isPartial = false }) {
  const whose = isPartial && [only.project_id !== null && `project ${only.project_id}`, only.user_id && `user ${only.user_id}`];
  const sees = whose ? `This is the view of ${whose.filter(Boolean).join(" and ")}.` : "This is the view of all projects.";
  byId("viewer").textContent = user ? `Signed in as ${user} (${roles.join(", ")}). ${sees}` : "";
  byId("consumers-title").textContent = isPartial ? "My consumers" : "Consumers";
  byId("main").classList.toggle("tenant", isPartial);
}

/** Draws a page beneath the earlier ones. Pages come by uuid, so only a whole list is sorted by name. */
function showConsumers({ consumers, next }, earlier) {
  const all = [...earlier, ...consumers], scrollTop = earlier.length && byId("consumers").querySelector(".listing").scrollTop;
  if (!next && !earlier.length) all.sort((one, other) => inNaturalOrder(one.name ?? one.uuid, other.name ?? other.uuid));
  const rows = all.map((each) => rowOf(
    consumerOf(each), lines(each.hosts.map(hostLink)), lines(amountsOf(Object.values(each.allocations)))));
  const listing = element("div", { class: "listing" }, tableOf(["Consumer", "Host", "Holds"], rows));
  const more = element("button", {}, "Show more");
  more.addEventListener("click", () => consumersPanel.load(async (signal) =>
    showConsumers(await get("consumers", "consumers", new URL(next, location).search, signal), all)));
  consumersPanel.content.replaceChildren(
    listing, element("p", { class: "row" }, quiet(`${next ? "The first " : ""}${counted(all.length, "consumer")}`), next && more));
  listing.scrollTop = scrollTop;
}

/** Who a consumer is, and what is happening to it. */
function consumerOf({ uuid, name, hosts, notice, preemptible, moving_to: move, created_at: start, expires_at: end, ...own }) {
  const facts = [own.consumer_type !== "unknown" && own.consumer_type, `${own.project_id}/${own.user_id}`, `since ${moment(start)}`, end && `until ${moment(end)}`];
  return [
    element("div", { class: "row" },
      name && element("b", {}, name),
      element("code", {}, uuid),
      preemptible && tag("preemptible"),
      move && tag(`moving from ${hosts[0]?.name} to ${move.host.name}`),
      notice && tag("given notice", "bad")),
    element("div", { class: "quiet" }, facts.filter(Boolean).join(" · ")),
    notice && element("div", { class: "bad" }, notice.reason),
  ];
}
