// Building blocks. Strings only ever become text nodes or attribute values.

const byId = (id) => document.getElementById(id);
const number = new Intl.NumberFormat("en").format;
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const inNaturalOrder = new Intl.Collator("en", { numeric: true }).compare;
const byName = (one, other) => inNaturalOrder(one.name, other.name);
// With the month's name and the zone, which no reader can take for another day.
const moment = (time) => new Date(time).toLocaleString([], {
  year: "numeric", month: "short", day: "numeric", hour: "numeric", minute: "2-digit", timeZoneName: "short",
});
const isUuid = (text) => /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i.test(text);

/** Children may be nested in arrays, and false ones are left out. */
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child) made.append(child);
  return made;
}

const tag = (text, tone = "") => element("span", { class: `tag ${tone}` }, text);
const quiet = (text) => element("span", { class: "quiet" }, text);
const note = (...parts) => element("p", { class: "quiet" }, parts);
const lines = (texts) => texts.map((text) => element("div", {}, text));
const rowOf = (...cells) => element("tr", {}, cells.map((cell) => element("td", {}, cell)));
const tableOf = (headings, rows) => element("table", {},
  element("thead", {}, element("tr", {}, headings.map((text) => element("th", {}, text)))),
  element("tbody", {}, rows));

/** Replaces the options of a select, but for a blank one and the one chosen. */
function offer(select, names, chosen = select.value) {
  const blank = [...select.options].filter((option) => !option.value);
  const all = [...new Set([chosen, ...names])].filter(Boolean).sort(inNaturalOrder);
  select.replaceChildren(...blank, ...all.map((name) => new Option(name, name)));
  select.value = chosen;
}

function bar(part, whole) {
  const filled = element("div", { class: part ? "some" : "" });
  filled.style.width = `${part && Math.min(100, (100 * part) / whole)}%`;
  return element("div", { class: "bar", "aria-hidden": true }, filled);
}
