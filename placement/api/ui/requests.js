// From what people type or paste to the strict requests that the API takes.

const SIZE_PREFIXES = "KMGTP", SIZED = /^(?:(?:NUMA_)?MEMORY_(M)|DISK_(G))B$/;
const QUERY_START = /^(resources|required|root_required|preferred|member_of|in_tree|same_subtree|group_policy|limit)[\w-]*=/;
// As either service writes it, the common log format and uWSGI, HAProxy, and logs of keys and values.
const STATUS_FORMS = [
  /\bstatus"?(?:: ?|=)"?(\d{3})\b/gi, /(?:HTTP\/[\d.]+|\?\S+\w)"* +(\d{3})\b/g, /(?:\/\+?-?\d+){4} (\d{3}) /g,
  /(?:status|code)"?(?:: ?|=)"?(\d{3})\b/gi,
];
const MICROVERSION = /(?:microversion"?(?:: ?|=)"?|OpenStack-API-Version["']?:[^:]*?placement )(\d+\.\d+)/gi;
const CANDIDATES_QUERY = /\/allocation_candidates\/?\?([^\s"']+)/g;

const distinctIn = (text, pattern) => [...new Set(Array.from(text.matchAll(pattern), (match) => match[1]))];
const itemsIn = (text) => text.replace(/\s*([=:,])\s*/g, "$1").split(/[\s,]+/).filter(Boolean);
const traitsIn = (text) => text.toUpperCase().replace(/([,:!])\s+/g, "$1").replaceAll("IN:", "in:");

/** "pcpu=4, MEMORY_MB:8G" gives pairs of class and amount. Sizes are in powers of 1,024. */
function amountsIn(text) {
  return itemsIn(text.toUpperCase().replace(/(\d) +(?=[KMGTP]I?B?\b)/g, "$1")).map((item) => {
    const [, name, digits, prefix] = item.match(/^(\w+)[=:](\d+(?:\.\d+)?)(?:([KMGTP])I?B?)?$/) ?? [];
    const unit = name?.match(SIZED)?.slice(1).join("");
    const scale = prefix ? unit && 1024 ** (SIZE_PREFIXES.indexOf(prefix) - SIZE_PREFIXES.indexOf(unit)) : 1;
    if (Number.isInteger(digits * scale)) return [name, digits * scale];
    throw new Error(`“${item}” is not a class and a whole amount. Write it as PCPU=4 or MEMORY_MB=8G.`);
  });
}

/** It has no consumers, so /schedule claims nothing. */
function dryRunOf({ resources, traits, host_traits: hostTraits, policy, in_pool: pool, project }) {
  const amounts = {};
  for (const [name, amount] of amountsIn(resources)) {
    if (name in amounts) throw new Error(`The resources name ${name} twice.`);
    amounts[name] = amount;
  }
  const ofTraits = (key, text) => (text ? { [key]: traitsIn(text).match(/in:\w+(?:,\w+\b(?!:))*|[^\s,]+/g) ?? [] } : {});
  return {
    groups: { request: { resources: amounts, ...ofTraits("required", traits) } },
    ...ofTraits("root_required", hostTraits),
    topology_policy: policy, pool, project_id: project,
  };
}

/**
 * The query, status and microversion in a URL, a log line or a curl command, whose token must not
 * be kept. The query is "" if there is none. One that follows a "?" `wasSent` as it is written.
 */
function requestIn(pasted) {
  const text = pasted.replaceAll("\\u0026", "&").replaceAll("\\", "");
  const statuses = STATUS_FORMS.map((form) => distinctIn(text, form)).find((found) => found.length) ?? [];
  const microversions = distinctIn(text, MICROVERSION);
  if ([statuses, microversions, distinctIn(text, CANDIDATES_QUERY)].some((found) => found.length > 1)) {
    return { query: "", areSeveral: true };
  }
  const [status] = statuses, [microversion] = microversions;
  const [, route, afterPath] = text.match(/(\/[\w-]+)?\/?\?([\w-]+\s*=.*?)(?:["'](?:\s|[,}](?:["\s]|$))|$)/) ?? [];
  if (route && !["/allocation_candidates", "/explain"].includes(route)) return { query: "" };
  if (afterPath && status) return { query: afterPath.split(/[\s"]/)[0], status, microversion, wasSent: true };
  const bare = afterPath ?? text.replace(/\s(status|microversion): \S+/g, "");
  const query = bare.replace(/["']/g, "").replace(/\s*([&=,:])\s*/g, "$1").trim();
  return {
    query: afterPath ? query.split(/\s/)[0] : QUERY_START.test(query) ? query.split(/\s-/)[0] : "",
    status, microversion, wasSent: Boolean(afterPath || status),
  };
}

/** The shortest text from which `requestIn` gives this request back. */
function textOf({ query, status, microversion, wasSent }) {
  const facts = [status && `status: ${status}`, microversion && `microversion: ${microversion}`].filter(Boolean);
  return query && [wasSent ? `?${query}` : query, ...facts].join(" ");
}

async function candidatesQueryOf(query, signal) {
  return Promise.all([...new URLSearchParams(query)].map(async ([key, value]) => {
    if (key.startsWith("resources")) return [key, amountsIn(value).map((pair) => pair.join(":")).join()];
    if (/^(required|root_required|preferred)/.test(key)) return [key, traitsIn(value)];
    if (key.startsWith("member_of")) {
      const { pools } = await get("pools", "pools", {}, signal);
      return [key, value.replace(/[\w.-]+(?![\w.:-])/g, (word) => pools.find(({ name }) => name === word)?.aggregate ?? word)];
    }
    if (!key.startsWith("in_tree") || isUuid(value)) return [key, value];
    const [provider] = (await get("resource_providers", "resource_providers", { name: value }, signal)).resource_providers;
    if (!provider) throw new Error(`${key}: no provider is named ${value}. Search the map for its name.`);
    return [key, provider.uuid];
  }));
}
