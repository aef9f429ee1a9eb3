// Each project's use against its quota, with the fullest project first.

const quotasPanel = new Panel("quotas", "quotas-error");

function loadQuotas() {
  return quotasPanel.load(async (signal) => {
    const [{ quotas }, { isPartial }] = await Promise.all([get("quotas", "quotas", {}, signal), identify(signal)]);
    const fullness = (quota) => Math.max(...boundsOf(quota).map(({ most, held }) => held && held / most));
    quotas.sort((one, other) => fullness(other) - fullness(one));
    quotasPanel.content.replaceChildren(quotas.length
      ? element("ol", { class: "listing" }, quotas.map(quotaOf))
      : note(isPartial ? "Your project has no quota." : "No project has a quota."));
  });
}

// A class's borrow comes after its limit.
function boundsOf({ limits, used, borrow, borrowed }) {
  return Object.keys({ ...limits, ...borrow }).sort().flatMap((name) => [
    { name, most: limits[name], held: used[name] },
    { name, most: borrow[name], held: borrowed[name], isBorrow: true },
  ]).filter(({ most }) => most !== undefined);
}

function quotaOf(quota) {
  return element("li", {}, element("b", {}, quota.project_id), boundsOf(quota).map(({ name, most, held, isBorrow }) => {
    const over = held - most;
    return element("div", { class: isBorrow ? "usage borrow" : "usage" },
      element("span", {}, name),
      bar(held, most),
      element("span", {},
        over >= 0 && [tag(over ? `${number(over)} over` : most ? "full" : "forbidden", "bad"), " "],
        number(held), quiet(` of ${number(most)}${isBorrow ? " borrowed" : ""}`)));
  }));
}
