"""What the service adds to the API. An extension has no microversion of its own."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Extension:
    name: str
    description: str


DISCOVERY = Extension("extensions", "This list.")
STATUS = Extension("status", "Disable a provider and its subtree without touching its traits.")
HEARTBEAT = Extension("heartbeat", "Withhold a provider that has stopped reporting.")
TRAIT_HISTORY = Extension("trait-history", "Who changed a provider's traits, and when.")
SCHEDULE = Extension("schedule", "Rank hosts under a NUMA policy, and claim, in one call.")
PREFERRED = Extension("preferred-traits", "Order candidates by traits that are not required.")
EXPLAIN = Extension("explain", "Why a request fits, or does not.")
LEASES = Extension("leases", "Claims that end by themselves unless they are renewed.")
CONSUMERS = Extension("consumers", "Find consumers by host, provider, owner, type and age.")
MOVES = Extension("moves", "Plan moves that make room or empty hosts, and move or resize a claim.")
PREEMPTION = Extension("preemption", "Claims whose room can be taken back, after notice.")
QUOTAS = Extension("quotas", "Limits on what a project holds, which every claim obeys.")
HISTORY = Extension("history", "The claims that have ended, and usage in unit-hours.")
EVENTS = Extension("events", "What has changed and who changed it, as a log that can be followed.")
RESERVATIONS = Extension("reservations", "Book providers for a window of time, and claim in it.")
KUBERNETES = Extension("kubernetes", "Verdicts on many hosts, and claims that follow a kubelet.")
POOLS = Extension("pools", "Named sets of hosts, with a CPU policy and a topology policy.")
MAINTENANCE = Extension("maintenance", "Withhold hosts for a window of time, and plan around it.")
TOPOLOGY = Extension("topology", "Racks, blocks and switches, and gangs that lie close in them.")
CPU_IDS = Extension("cpu-ids", "Exact, exclusive CPUs for every PCPU claim.")
REPORTS = Extension("reports", "Merge all that an agent finds on a host, and mark what is missing.")
TREES = Extension("trees", "Read many whole trees at once, and retire a host in one step.")
FLEET_USAGE = Extension("fleet-usage", "Capacity and use by pool and class.")
APPLY = Extension("apply", "Make pools and trees match a description, in one transaction.")
MONITORING = Extension("monitoring", "A health check, and metrics for Prometheus.")
