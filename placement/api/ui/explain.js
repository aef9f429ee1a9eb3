// "Why doesn't this fit?": a dry run or a candidates query in, its explanation drawn.

const QUESTION_KEYS = ["query", "resources", "traits", "host_traits", "policy", "in_pool", "project"];

const explainPanel = new Panel("explanation", "explain-error");

function loadExplanation(state) {
  if (!state.query && !state.resources) return explainPanel.clear();
  return explainPanel.load(async (signal) => {
    if (state.query) {
      const query = await candidatesQueryOf(state.query, signal);
      const explanation = await get("allocation_candidates/explain", "steps", query, signal);
      return explainPanel.content.replaceChildren(explanationOf(explanation));
    }
    const { placements, explanation } = await ask("schedule", "placements", signal, dryRunOf(state));
    explainPanel.content.replaceChildren(explanation ? explanationOf(explanation) : bestHostsOf(placements));
  });
}

function bestHostsOf(placements) {
  return element("div", {},
    verdictOf({ fits: true }),
    element("div", { class: "row" }, quiet("Best first:"), placements.map(({ host }) => hostLink(host))));
}

function verdictOf({ fits, ever_fits: everFits }) {
  const [tone, verdict, advice] = fits
    ? ["good", "It fits.", ""]
    : everFits
      ? ["bad", "It does not fit now.", "It would with nothing allocated and every host enabled and up."]
      : ["bad", "It cannot fit,", "even with nothing allocated and every host enabled and up."];
  return element("p", { class: `notice ${tone}` }, element("b", {}, verdict), ` ${advice}`);
}

function stepsOf({ steps, blocked_by: blockedBy }) {
  const blocker = steps.find((step) => step.constraint === blockedBy && !step.hosts_left);
  return element("ol", { class: "steps" }, steps.map((step) =>
    element("li", { class: step === blocker ? "bad" : "" },
      element("span", {}, step.constraint, step === blocker && [" ", tag("blocks", "bad")]),
      bar(step.hosts_left, steps[0].hosts_left),
      element("span", {}, counted(step.hosts_left, "host")))));
}

function explanationOf(explanation) {
  const misses = explanation.near_misses.map((miss) => element("li", {}, miss));
  return element("div", {},
    verdictOf(explanation),
    explanation.hint && element("p", { class: "notice" }, explanation.hint),
    stepsOf(explanation),
    misses.length > 0 && [element("h3", {}, "Near misses"), element("ul", { class: "misses" }, misses)]);
}

/** The address holds one question, so each form's answer replaces the other's. */
function askQuestion(fields) {
  go(Object.fromEntries(QUESTION_KEYS.map((key) => [key, fields[key]?.trim()])));
}

byId("dry-run").addEventListener("submit", (event) => {
  event.preventDefault();
  askQuestion(Object.fromEntries(new FormData(event.target)));
});
byId("explain").addEventListener("submit", (event) => {
  event.preventDefault();
  const query = queryIn(byId("query").value);
  askQuestion({ query });
  if (query) byId("query").value = query;
  else explainPanel.error.textContent = "That holds no query such as resources=PCPU:4. Paste one, or use the form above.";
});
