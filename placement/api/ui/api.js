// Reading the API. Paths are relative to the page, so that they hold beneath any prefix.

const API_ROOT = new URL(location.pathname.endsWith("/") ? ".." : ".", location.origin + location.pathname);
const TOKEN_KEY = `token for ${API_ROOT.pathname}`;
const NEWEST_MICROVERSION = "1.39";
const PAGE_SIZE = 1000;
const TIMEOUT_SECONDS = 30;
const CHECK_AND_RETRY = "Check the service and any proxy before it, then press Refresh.";

/** The service's answer, which has `key`. Any failure is an Error that says what to do. */
async function ask(path, key, signal, body) {
  const timeout = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
  const headers = {
    Accept: "application/json",
    "OpenStack-API-Version": `placement ${NEWEST_MICROVERSION}`,
    "X-Auth-Token": sessionStorage.getItem(TOKEN_KEY),
    ...(body && { "Content-Type": "application/json" }),
  };
  const options = {
    method: body ? "POST" : "GET", body: JSON.stringify(body), headers,
    signal: AbortSignal.any([signal, timeout]), cache: "no-store", redirect: "manual",
  };
  const response = await fetch(new URL(path, API_ROOT), options).catch(() => null);
  const answer = await response?.json().catch(() => null);
  signal.throwIfAborted();
  if (response?.ok && answer?.[key]) return answer;
  if (timeout.aborted) throw new Error(`No answer came in ${TIMEOUT_SECONDS} seconds. ${CHECK_AND_RETRY}`);
  if (!response) throw new Error(`The service did not answer. ${CHECK_AND_RETRY}`);
  throw errorOf(response, answer);
}

function errorOf({ ok, status, type, headers }, answer) {
  const detail = answer?.errors?.[0]?.detail;
  if (detail) {
    const message = status === 403
      ? `This token may not read that. Press Forget token, and give one with the role scheduler or admin. ${detail}`
      : status >= 500 ? `${detail} Press Refresh, and if it lasts, read the service’s log.` : detail;
    return Object.assign(new Error(`${message} (HTTP ${status})`), { status });
  }
  if (type === "opaqueredirect") return new Error("A proxy redirected the request. Reload the page to sign in to it.");
  const isCut = ok && !answer && headers.get("Content-Type")?.includes("json");
  const what = isCut ? "The answer was cut short." : `The answer is not from the service (HTTP ${status}).`;
  return new Error(`${what} ${CHECK_AND_RETRY}`);
}

const get = (path, key, query, signal) => ask(`${path}?${new URLSearchParams(query)}`, key, signal);
const unlessForbidden = (error) => (error.status === 403 ? null : Promise.reject(error));

/** Who the token is. It `isPartial` if it is kept to its own consumers, reservations and quota, as a tenant's is. */
async function identify(signal) {
  const identity = await get("identity", "roles", {}, signal).catch(unlessForbidden); // an agent may only read
  return { ...identity, isPartial: Object.values(identity?.schedules_for ?? {}).some((each) => each !== null) };
}

async function getAll(path, key, query, signal) {
  const items = [];
  let asked = { ...query, limit: PAGE_SIZE };
  while (asked) {
    const page = await get(path, key, asked, signal);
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
