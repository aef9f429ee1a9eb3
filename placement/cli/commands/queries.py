"""The `placement candidates` and `placement explain` commands."""

import argparse
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlencode

from placement.cli import explanations, lookup, schedule_options, typed
from placement.cli.bases import Listing, Record, Row
from placement.model.errors import Invalid, QuotaExceeded
from placement.model.fleet import providers
from placement.model.holdings.quotas import Quota
from placement.model.requests.scheduling import GangRules
from placement.model.requests.wording import among_domains, only_some_fit

if TYPE_CHECKING:
    from placement.client import Client, shapes

_QUERY_HELP = "as in GET /allocation_candidates; in_tree takes a name too, and member_of a pool"


class Candidates(Listing):
    """List the ways in which a request fits.

    Example: placement candidates 'resources=VCPU:2,MEMORY_MB:4096&limit=5'
    """

    columns = ("number", "hosts", "allocations", "mappings")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("query", metavar="QUERY", help=_QUERY_HELP)

    def must_fit(self) -> bool:
        return True

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        answer = self.client.candidates(_strict(self.client, arguments.query))
        summaries = answer["provider_summaries"]
        roots = {uuid: each["root_provider_uuid"] for uuid, each in summaries.items()}
        names = lookup.names_of(self.client, [*roots, *roots.values()])
        if not answer["allocation_requests"]:
            self.warn("Nothing fits. `placement explain` with the same query says why.")
        return [
            {
                "number": number,
                "hosts": sorted({names[roots[uuid]] for uuid in each["allocations"]}),
                "allocations": allocations_by_name(each["allocations"], names),
                "mappings": with_provider_names(each["mappings"], names),
            }
            for number, each in enumerate(answer["allocation_requests"], 1)
        ]


class Explain(Record):
    """Say whether a request fits, and if not, why.

    It takes a candidates query, or the options of `placement schedule`. It never claims. The exit
    status is 0 for either answer.

    Example: placement explain 'resources1=PCPU:4'
    Example: placement explain --resources PCPU=4 --topology-policy single-numa-node --claim 3
    """

    columns = ("fits", "ever_fits", "blocked_by", "steps", "near_misses", "hint")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("query", nargs="?", metavar="QUERY", help=_QUERY_HELP)
        schedule_options.add_to(parser)

    def record(self, arguments: argparse.Namespace) -> Row:
        if arguments.query is None and arguments.parts:
            answer = _dry_run(self.client, schedule_options.request_of(self.client, arguments))
        elif arguments.query is None or schedule_options.any_given(arguments):
            raise Invalid("Give either a QUERY, or --resources and the options that go with it.")
        else:
            answer = self.client.explain(_strict(self.client, arguments.query))
        self._answer: Row = {"hint": None, **answer}
        return self._answer

    def drawing(self) -> Iterable[str]:
        if self._answer["fits"] is None:
            return ["It may fit.", *explanations.lines(self._answer)]
        is_partial = self._answer["ever_fits"] is None
        refusal = "It does not all fit." if is_partial else "Nothing fits."
        return ["It fits." if self._answer["fits"] else refusal, *explanations.lines(self._answer)]


def placement_row(placement: "shapes.Placement", names: Mapping[str, str]) -> Row:
    """Return a placement's cells, with the names of its host and providers."""
    return {
        "consumer": None,
        "cpus": {},
        "gang": None,
        **placement,
        "host": placement["host"]["name"],
        "allocations": allocations_by_name(placement["allocations"], names),
        "numa_nodes": with_provider_names(placement["numa_nodes"], names),
    }


def allocations_by_name(
    allocations: Mapping[str, "shapes.Allocation"], names: Mapping[str, str]
) -> dict[str, "shapes.Amounts"]:
    """Return the allocated amounts, keyed by provider name instead of uuid."""
    return {names[uuid]: each["resources"] for uuid, each in allocations.items()}


def totals_of(parts: Mapping[str, "shapes.Allocation | shapes.Group"]) -> "shapes.Amounts":
    """Return the amount of each class, over all allocations or all groups."""
    return dict(providers.totals_of({key: each["resources"] for key, each in parts.items()}))


def with_provider_names(
    groups: Mapping[str, list[str]], names: Mapping[str, str]
) -> dict[str, list[str]]:
    """Return `groups` with each provider's uuid replaced by its name, where that is known."""
    return {group: [names.get(uuid, uuid) for uuid in uuids] for group, uuids in groups.items()}


def _dry_run(client: "Client", request: "shapes.ScheduleRequest") -> Row:
    """Return whether a /schedule request fits, as an explanation. Its consumers are only counted.

    `fits` and `ever_fits` are None where a count does not settle them.
    """
    if consumers := request.pop("consumers", []):
        request["project_id"] = consumers[0]["project_id"]
    if doubt := _doubt_of_slices(client, request, len(consumers)):
        return _verdict(None, None, hint=doubt)
    if (wanted := len(consumers)) < 2:
        answer = client.schedule(request)
        return answer.get("explanation") or _fits(answer)
    refusal = _quota_refusal(client, request, wanted)
    answer = client.schedule({**request, "count": not refusal})
    why = answer.get("explanation")
    if why and why["ever_fits"] is False:
        return why
    if why and not refusal:
        return {**why, "ever_fits": None}
    if refusal:
        ever_fits = None if refusal.wanted <= refusal.limit else False
        return _verdict(False, ever_fits, near_misses=[str(refusal).removesuffix(".")])
    how_many, is_exact = answer["how_many"], answer["how_many_exact"]
    rules, is_refused = GangRules.of_fields(request), is_exact and how_many < wanted
    room = f" There is room for {'' if is_exact else 'at least '}{how_many:,} in all."
    if rules.within and "gang" not in request and (is_refused or not rules.slice):
        # A dry run places one slice, and so tells which domain holds them or comes nearest.
        whole = client.schedule({**request, "slice": {"size": wanted, "within": rules.within}})
        if why := whole.get("explanation"):
            return _verdict(False, why["ever_fits"], near_misses=why["near_misses"])
        if not rules.slice:
            return _fits(whole, room * (how_many >= wanted))
    if how_many >= wanted:
        return _fits(answer, room)
    if is_refused:
        return _verdict(
            False, None, near_misses=[only_some_fit(how_many, wanted) + among_domains(rules)]
        )
    words = f"At least {how_many} of the {wanted} consumers fit. A claim searches further."
    return _verdict(None, None, hint=words)


def _doubt_of_slices(client: "Client", request: "shapes.ScheduleRequest", count: int) -> str | None:
    """Return a sentence if only the claim can tell whether the consumers suit their gang's slices.

    Without a gang, it raises what the claim would.
    """
    members = client.consumers(gang=request["gang"]) if "gang" in request and count else ()
    requests = request, *(each["request"] or {} for each in members)
    rule = next(filter(None, (GangRules.of_fields(each).slice for each in requests)), None)
    if rule and "gang" not in request:
        rule.require_divides(count)
    if not (rule and count % rule.size):
        return None
    return f"The gang has {rule}, so {count} can join it only to complete its slices."


def _fits(answer: "shapes.Schedule", more: str = "") -> Row:
    best = answer["placements"][0]["host"]["name"]
    return _verdict(True, True, hint=f"The best host is {best}.{more}")


def _verdict(fits: bool | None, ever_fits: bool | None, **more: object) -> Row:
    blank: Row = {"blocked_by": None, "steps": [], "near_misses": []}
    return {"fits": fits, "ever_fits": ever_fits, **blank, **more}


def _quota_refusal(
    client: "Client", request: "shapes.ScheduleRequest", count: int
) -> QuotaExceeded | None:
    """Return how the quota would refuse so many consumers. A dry run asks it only about one."""
    from placement.client import Forbidden, NotFound

    wanted = Counter[str]()
    for group in request.get("groups", {}).values():
        wanted.update({name: count * amount for name, amount in group["resources"].items()})
    try:
        quota = client.get_quota(request["project_id"])
    except (Forbidden, NotFound):
        return None
    own = Quota(
        quota["project_id"], quota["limits"], quota["used"], quota["borrow"], quota["borrowed"]
    )
    return (own.for_preemptible() if request.get("preemptible") else own).refusal(wanted)


def _strict(client: "Client", query: str) -> str:
    """Return the query string as the API takes it: with uuids, upper case and plain amounts."""
    pairs = []
    for key, value in parse_qsl(query.strip().removeprefix("?"), keep_blank_values=True):
        if key.startswith("in_tree"):
            value = lookup.uuid_of(client, value)
        elif key.startswith("member_of"):
            value = lookup.member_of(client, value)
        elif key.startswith("resources"):
            value = typed.query_resources(value)
        elif key.startswith(("required", "root_required", "preferred")):
            value = typed.traits(value)
        pairs.append((key, value))
    return urlencode(pairs, errors="replace")
