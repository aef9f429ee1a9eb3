// From what people type or paste to the strict requests that the API takes.

const SIZE_PREFIXES = "KMGTP", SIZED = /^(?:(?:NUMA_)?MEMORY_(M)|DISK_(G))B$/;
const QUERY_START = /^(resources|required|root_required|preferred|member_of|in_tree|same_subtree|group_policy|limit)[\w-]*=/;
// As either service or JSON, the common log format, uWSGI and HAProxy write it.
const STATUS_FORMS = [
  /\b(?:status|status_code)"?(?:: ?|=)"?(\d{3})\b/i, /HTTP\/[\d.]+" +(\d{3})\b/, /\(HTTP\/[\d.]+ (\d{3})\)/,
  /(?:\/\+?-?\d+){4} (\d{3}) /,
];
const MICROVERSION = /(?:microversion"?: ?"?|OpenStack-API-Version: ?placement )(\d+\.\d+)/i;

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
 * be kept. The query is "" if there is none.
 */
function requestIn(pasted) {
  const text = pasted.replaceAll("\\u0026", "&").replaceAll("\\", "");
  const status = STATUS_FORMS.map((form) => text.match(form)?.[1]).find(Boolean);
  const microversion = text.match(MICROVERSION)?.[1];
  const [, route, afterPath] = text.match(/(\/[\w-]+)?\/?\?([\w-]+\s*=.*?)(?:["'](?:\s|[,}](?:["\s]|$))|$)/) ?? [];
  if (route && !["/allocation_candidates", "/explain"].includes(route)) return { query: "" };
  if (afterPath && status) return { query: afterPath.split(/[\s"]/)[0], status, microversion };
  const bare = afterPath ?? text.replace(/\s(status|microversion): \S+/g, "");
  const query = bare.replace(/["']/g, "").replace(/\s*([&=,:])\s*/g, "$1").trim();
  return {
    query: afterPath ? query.split(/\s/)[0] : QUERY_START.test(query) ? query.split(/\s-/)[0] : "",
    status, microversion,
  };
}

/** The shortest text from which `requestIn` gives this request back. */
function textOf({ query, status, microversion }) {
  const facts = [status && `status: ${status}`, microversion && `microversion: ${microversion}`].filter(Boolean);
  return query && [status ? `?${query}` : query, ...facts].join(" ");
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
