// "Why doesn't this fit?": a candidates query in, its explanation drawn.

const explainPanel = new Panel("explanation", "explain-error");

/** A query as it is pasted from a shell or a log: perhaps quoted, wrapped, or in a whole URL. */
function queryIn(text) {
  return text.replace(/["']/g, "").replace(/^[^=]*\?/, "").replace(/\s*([&=,:])\s*/g, "$1").trim();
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

byId("explain").addEventListener("submit", (event) => {
  event.preventDefault();
  explainPanel.load(async (signal) => {
    const answer = await get("allocation_candidates/explain", queryIn(byId("query").value), signal);
    explainPanel.content.replaceChildren(explanationOf(answer));
  });
});
