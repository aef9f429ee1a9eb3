// The moves after which a dry run would fit. The page only shows them.

/** It may take a while, so the explanation does not wait for it. A token that may not ask for plans gets nothing. */
async function showPlan(section, request, signal) {
  try {
    if ((await identify(signal)).isPartial) return;
    section.append(note("Looking for moves that make room…"));
    const plan = await ask("plans", "moves", signal, { room_for: request }).catch(unlessForbidden);
    if (plan?.achieved && plan.moves.length) section.replaceChildren(...planOf(plan));
    else if (!plan || plan.achieved) section.replaceChildren(); // without moves, room is not what it lacks
    else section.replaceChildren(note(`No moves were found that make room${plan.stopped_by ? ", but the search was cut short" : ""}.`));
  } catch (error) {
    section.replaceChildren(element("p", { class: "error", role: "alert" }, `There is no plan of moves. ${error.message}`));
  }
}

function planOf({ moves }) {
  const rows = moves.map(({ consumer, name, project_id: project, resources, from, to }) => rowOf(
    lines([name ?? element("code", {}, consumer), quiet(project)]),
    hostLink(from), hostLink(to), lines(amountsInWords(Object.entries(resources)))));
  return [
    element("h3", {}, `It would fit after ${counted(moves.length, "move")}`),
    tableOf(["Consumer", "From", "To", "Holds"], rows),
    note("Nothing was moved. ", element("code", {}, "placement plan room"), " can carry out such a plan."),
  ];
}
