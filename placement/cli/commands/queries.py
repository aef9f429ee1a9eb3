"""The `placement candidates` and `placement explain` commands."""

import argparse
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlencode

from placement.cli import explanations, lookup, schedule_options, typed
from placement.cli.bases import Listing, Record, Row
from placement.model.errors import Invalid, QuotaExceeded
from placement.model.quotas import Quota
from placement.model.wording import only_some_fit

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
        schedule_options.add_to(parser, needs_resources=False)

    def record(self, arguments: argparse.Namespace) -> Row:
        if arguments.query is None and arguments.parts:
            answer = _dry_run(self.client, schedule_options.request_of(self.client, arguments))
        elif arguments.query is None or schedule_options.any_given(arguments):
            raise Invalid("Give either a QUERY, or --resources and the options that go with it.")
        else:
            answer = self.client.explain(_strict(self.client, arguments.query))
        if not answer["fits"]:
            self.warn_of_unknown(arguments.hosts or ())
        self._answer: Row = {"hint": None, **answer}
        return self._answer

    def drawing(self) -> Iterable[str]:
        is_partial = self._answer["ever_fits"] is None
        refusal = "It does not all fit." if is_partial else "Nothing fits."
        return ["It fits." if self._answer["fits"] else refusal, *explanations.lines(self._answer)]


def allocations_by_name(
    allocations: Mapping[str, "shapes.Allocation"], names: Mapping[str, str]
) -> dict[str, "shapes.Amounts"]:
    """Return the allocated amounts, keyed by provider name instead of uuid."""
    return {names[uuid]: each["resources"] for uuid, each in allocations.items()}


def with_provider_names(
    groups: Mapping[str, list[str]], names: Mapping[str, str]
) -> dict[str, list[str]]:
    """Return `groups` with each provider's uuid replaced by its name, where that is known."""
    return {group: [names.get(uuid, uuid) for uuid in uuids] for group, uuids in groups.items()}


def _dry_run(client: "Client", request: "shapes.ScheduleRequest") -> Row:
    """Return whether a /schedule request fits, as an explanation. Its consumers are only counted.

    Where some fit and not all, it is not known whether all would with nothing allocated.
    """
    if consumers := request.pop("consumers", []):
        request["project_id"] = consumers[0]["project_id"]
    if (wanted := len(consumers)) > 1:
        if refusal := _quota_refusal(client, request, wanted):
            words, is_within = str(refusal).removesuffix("."), refusal.wanted <= refusal.limit
            verdict = {"fits": False, "ever_fits": None if is_within else False}
            return {**verdict, "blocked_by": None, "steps": [], "near_misses": [words]}
        request["count"] = True
    answer = client.schedule(request)
    if "explanation" in answer:
        return answer["explanation"]
    best, how_many = answer["placements"][0]["host"]["name"], answer.get("how_many")
    found: Row = {"blocked_by": None, "steps": [], "near_misses": []}
    if how_many is not None and how_many < wanted:
        misses = [only_some_fit(how_many, wanted)]
        return {**found, "fits": False, "ever_fits": None, "near_misses": misses}
    room = f" There is room for {how_many:,} in all." if how_many else ""
    return {**found, "fits": True, "ever_fits": True, "hint": f"The best host is {best}.{room}"}


def _quota_refusal(
    client: "Client", request: "shapes.ScheduleRequest", count: int
) -> QuotaExceeded | None:
    """Return how the quota would refuse so many consumers. A dry run asks it only about one."""
    from placement.client import Forbidden, NotFound

    wanted = Counter[str]()
    for group in request["groups"].values():
        wanted.update({name: count * amount for name, amount in group["resources"].items()})
    try:
        quota = client.get_quota(request["project_id"])
    except (Forbidden, NotFound):
        return None
    return Quota(quota["project_id"], quota["limits"], quota["used"]).refusal(wanted)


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
