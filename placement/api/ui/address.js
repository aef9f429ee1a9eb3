// The page's state. It lives in the address's fragment, so that links, reload and Back all work.

const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** Sets these keys, removes those that are empty, and sends "navigated" with the keys. */
function go(changes, { replace = false } = {}) {
  const state = new URLSearchParams(Object.entries({ ...address(), ...changes }).filter(([, value]) => value));
  const url = new URL(state.size ? `#${state}` : "", location);
  history[replace || url.href === location.href ? "replaceState" : "pushState"](null, "", url);
  dispatchEvent(new CustomEvent("navigated", { detail: Object.keys(changes) }));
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
