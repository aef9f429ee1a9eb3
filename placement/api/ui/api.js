// Reading the API. Paths are relative to the page, so that they hold beneath any prefix.

const TOKEN_KEY = `token for ${location.pathname}`;
const PAGE_SIZE = 1000;

async function get(path, query, signal) {
  const headers = {
    Accept: "application/json",
    "OpenStack-API-Version": "placement 1.39",
    "X-Auth-Token": sessionStorage.getItem(TOKEN_KEY),
  };
  const options = { headers, signal, cache: "no-store", redirect: "error" };
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, options).catch(() => {
    throw new Error("The service did not answer. Check that it is running, then try again.");
  });
  if (response.ok) return response.json();
  // A proxy's error is not JSON.
  const body = await response.json().catch(() => null);
  const detail = body?.errors?.[0]?.detail ?? response.statusText;
  throw Object.assign(new Error(`${detail} (HTTP ${response.status})`), { status: response.status });
}

async function getAll(path, key, query, signal) {
  const items = [];
  let asked = { ...query, limit: PAGE_SIZE };
  while (asked) {
    const page = await get(path, asked, signal);
    items.push(...page[key]);
    asked = page.next && new URL(page.next, location).search;
  }
  return items;
}

/** A part of the page that loads by itself. A new load cancels the last, so none lands late. */
class Panel {
  #loading = new AbortController();

  constructor(contentId, errorId) {
    this.content = byId(contentId);
    this.error = byId(errorId);
  }

  async load(work) {
    this.#loading.abort();
    const { signal } = (this.#loading = new AbortController());
    this.error.textContent = "";
    this.content.ariaBusy = true;
    try {
      await work(signal);
    } catch (error) {
      if (signal.aborted) return;
      this.clear();
      if (error.status === 401) dispatchEvent(new Event("token-refused"));
      else this.error.textContent = error.message;
    }
    this.content.ariaBusy = false;
  }

  clear() {
    this.#loading.abort();
    this.content.replaceChildren();
    this.content.ariaBusy = false;
    this.error.textContent = "";
  }
}
