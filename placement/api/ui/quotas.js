// Each project's use against its quota, with the fullest project first.

const quotasPanel = new Panel("quotas", "quotas-error");

function loadQuotas() {
  return quotasPanel.load(async (signal) => {
    const [{ quotas }, isPartial] = await Promise.all([get("quotas", "quotas", {}, signal), seesOnlyItsOwn(signal)]);
    const fullness = ({ limits, used }) =>
      Math.max(...Object.keys(limits).map((name) => used[name] && used[name] / limits[name]));
    quotas.sort((one, other) => fullness(other) - fullness(one));
    quotasPanel.content.replaceChildren(quotas.length
      ? element("ol", { class: "listing" }, quotas.map(quotaOf))
      : element("p", { class: "quiet" }, isPartial ? "Your project has no quota." : "No project has a quota."));
  });
}

function quotaOf({ project_id: project, limits, used }) {
  return element("li", {}, element("b", {}, project), Object.entries(limits).map(([name, limit]) => {
    const over = used[name] - limit;
    return element("div", { class: "usage" },
      element("span", {}, name),
      bar(used[name], limit),
      element("span", {},
        over >= 0 && [tag(over ? `${number(over)} over` : limit ? "full" : "forbidden", "bad"), " "],
        number(used[name]), quiet(` of ${number(limit)}`)));
  }));
}
