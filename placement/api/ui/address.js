// The page's state. It lives in the address's fragment, so that links, reload and Back all work.

const TYPING_PAUSE_MS = 200;
const typingTimers = new Map(); // by search box

const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** Sets these keys, removes those that are empty, and sends "navigated" with the keys. */
function go(changes, { replace = false } = {}) {
  const state = new URLSearchParams(Object.entries({ ...address(), ...changes }).filter(([, value]) => value));
  const url = new URL(state.size ? `#${state}` : "", location);
  history[replace || url.href === location.href ? "replaceState" : "pushState"](null, "", url);
  dispatchEvent(new CustomEvent("navigated", { detail: Object.keys(changes) }));
}

/** Puts a box's text into the address, and returns it. A search that is being refined is one step in the history. */
function submitSearch(box) {
  clearTimeout(typingTimers.get(box));
  const text = box.value.trim();
  go({ [box.name]: text }, { replace: Boolean(text) && history.state?.searchOf === box.name });
  history.replaceState({ searchOf: text && box.name }, "");
  return text;
}

for (const box of document.querySelectorAll("[type=search]")) {
  box.addEventListener("input", () => {
    clearTimeout(typingTimers.get(box));
    typingTimers.set(box, setTimeout(submitSearch, TYPING_PAUSE_MS, box));
  });
}

function hostLink({ name }) {
  const link = element("a", { href: `#${new URLSearchParams({ host: name })}` }, name);
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go({ host: name });
  });
  return link;
}
