// "Why doesn't this fit?": a dry run or a candidates query in, its explanation drawn.

const QUESTION_KEYS = ["query", "resources", "traits", "host_traits", "policy", "in_pool", "project"];
const LAST_WITHOUT_NESTING = "1.28"; // up to it, a candidate has only one provider of each tree

const explainPanel = new Panel("explanation", "explain-error");

function loadExplanation(state) {
  byId("question").textContent = questionIn(state);
  if (!state.query && !state.resources) return explainPanel.clear();
  explainPanel.content.replaceChildren(); // the last answer is not for this question
  return explainPanel.load(async (signal) => {
    if (state.query) return explainPanel.content.replaceChildren(...await answerTo(requestIn(state.query), signal));
    const request = dryRunOf(state);
    const { placements, explanation } = await ask("schedule", "placements", signal, request);
    explainPanel.content.replaceChildren(explanation ? explanationOf(explanation) : bestHostsOf(placements));
    if (explanation && explanation.ever_fits !== false) showPlan(byId("plan"), request, signal);
  });
}

function questionIn({ query, resources, traits, host_traits: hostTraits, policy, in_pool: pool, project }) {
  if (query) return `For the query ${query}`;
  const terms = [
    resources, traits && `with ${traits}`, hostTraits && `on a host with ${hostTraits}`,
    policy && `under ${policy}`, pool && `in pool ${pool}`, project && `for project ${project}`,
  ];
  return resources ? `For a dry run of ${terms.filter(Boolean).join(" ")}` : "";
}

/** A logged request is explained as it was sent: with its own spelling, at its own microversion. */
async function answerTo({ query, status, microversion, wasSent }, signal) {
  const asked = wasSent ? [...new URLSearchParams(query)] : await candidatesQueryOf(query, signal);
  const explainAt = (version = NEWEST_MICROVERSION) =>
    get("allocation_candidates/explain", "steps", [...asked, ["microversion", version]], signal);
  if (status && status !== "200") {
    const cause = status === "400" && await explainAt(microversion).then(
      () => microversion
        ? "The query is valid here now, so a class or a trait that it names may have been unknown then."
        : `The query is valid at ${NEWEST_MICROVERSION}, so it may have been sent at an older microversion.`,
      (error) => (error.status === 400 ? error.message : Promise.reject(error)));
    throw new Error(`That request got a ${status}, and so no candidates. ${cause || ""} To ask anew, delete “status: ${status}”.`);
  }
  const explanation = await explainAt(microversion);
  const mayBeOld = wasSent && !microversion && explanation.fits;
  const old = mayBeOld && await explainAt(LAST_WITHOUT_NESTING).catch((error) => error.status !== 400 && Promise.reject(error));
  if (old && !old.fits) {
    const advice = ` The request names none. It fits at ${NEWEST_MICROVERSION}, but not at ${LAST_WITHOUT_NESTING} or before.`;
    return [element("p", { class: "notice" }, element("b", {}, "It depends on the microversion."), advice)];
  }
  const isOld = microversion && microversion !== NEWEST_MICROVERSION;
  const fitsNewest = isOld && !explanation.fits && (await explainAt()).fits;
  return [
    explanationOf(explanation),
    note(`For the fleet as it is now, at microversion ${microversion ?? NEWEST_MICROVERSION}.`
      + (fitsNewest ? ` At ${NEWEST_MICROVERSION} the same query finds candidates.` : "")),
  ];
}

function bestHostsOf(placements) {
  return element("div", {},
    verdictOf({ fits: true }),
    element("div", { class: "row" }, quiet("Best first:"), placements.map(({ host }) => hostLink(host))));
}

function verdictOf({ fits, ever_fits: everFits }) {
  const [tone, verdict, advice] = fits
    ? ["good", "It fits.", ""]
    : everFits !== false
      ? ["bad", "It does not fit now.", everFits ? "It would with nothing allocated and every host enabled and up." : ""]
      : ["bad", "It cannot fit,", "even with nothing allocated and every host enabled and up."];
  return element("p", { class: `notice ${tone}` }, element("b", {}, verdict), ` ${advice}`);
}

function stepsOf({ steps, fits }) {
  const blocker = !fits && steps.at(-1);
  return element("ol", { class: "steps" }, steps.map((step) =>
    element("li", { class: step === blocker ? "bad" : "" },
      element("span", {}, step.constraint, step === blocker && [" ", tag("blocks", "bad")]),
      bar(step.hosts_left, steps[0].hosts_left),
      element("span", {}, (step.lower_bound ? "at least " : "") + counted(step.hosts_left, "host")))));
}

/** What stands between backticks is code. */
function withCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? element("code", {}, part) : part));
}

function explanationOf(explanation) {
  const misses = explanation.near_misses.map((miss) => element("li", {}, miss));
  return element("div", {},
    verdictOf(explanation),
    explanation.hint && element("p", { class: "notice" }, withCode(explanation.hint)),
    element("div", { id: "plan" }),
    stepsOf(explanation),
    misses.length > 0 && [element("h3", {}, "Near misses"), element("ul", { class: "misses" }, misses)]);
}

/** The address holds one question, so each form empties the other. */
function askQuestion(fields, otherForm) {
  byId(otherForm).reset();
  go(Object.fromEntries(QUESTION_KEYS.map((key) => [key, fields[key]?.trim()])));
}

byId("dry-run").addEventListener("submit", (event) => {
  event.preventDefault();
  askQuestion(Object.fromEntries(new FormData(event.target)), "explain");
});
byId("explain").addEventListener("submit", (event) => {
  event.preventDefault();
  const request = requestIn(byId("query").value), query = textOf(request);
  askQuestion({ query }, "dry-run");
  if (query) byId("query").value = query;
  else if (request.areSeveral) explainPanel.error.textContent = "That holds several requests. Paste one line.";
  else explainPanel.error.textContent = "That holds no query for candidates, such as resources=PCPU:4. Paste one, or use the form above.";
});
