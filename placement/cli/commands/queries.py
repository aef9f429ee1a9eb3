"""The `placement candidates` and `placement explain` commands."""

import argparse
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlencode

from placement.cli import explanations, lookup
from placement.cli.bases import Listing, Record, Row

if TYPE_CHECKING:
    from placement.client import Client, shapes

_QUERY_HELP = "as in GET /allocation_candidates; in_tree takes a name too, and member_of a pool"
_AGGREGATES = re.compile(r"(!?(?:in:)?)(.*)", re.DOTALL)


class Candidates(Listing):
    """List the ways in which a request fits.

    Example: placement candidates 'resources=VCPU:2,MEMORY_MB:4096&limit=5'
    """

    columns = ("number", "hosts", "allocations", "mappings")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("query", metavar="QUERY", help=_QUERY_HELP)

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        answer = self.client.candidates(_with_uuids(self.client, arguments.query))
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

    The exit status is 0 for either answer.

    Example: placement explain 'resources1=PCPU:4'
    """

    columns = ("fits", "ever_fits", "blocked_by", "steps", "near_misses")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("query", metavar="QUERY", help=_QUERY_HELP)

    def record(self, arguments: argparse.Namespace) -> Row:
        self._answer = self.client.explain(_with_uuids(self.client, arguments.query))
        return self._answer

    def drawing(self) -> Iterable[str]:
        verdict = "It fits." if self._answer["fits"] else "Nothing fits."
        return [verdict, *explanations.lines(self._answer)]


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


def aggregates_by_uuid(client: "Client", member_of: str) -> str:
    """Return one member_of value with each pool name replaced by the uuid of its aggregate."""
    ((prefix, words),) = _AGGREGATES.findall(member_of)[:1]
    return str(prefix) + ",".join(lookup.aggregate(client, w.strip()) for w in words.split(","))


def _with_uuids(client: "Client", query: str) -> str:
    """Return the query string with the names in in_tree and member_of replaced by uuids."""
    pairs = []
    for key, value in parse_qsl(query.strip().removeprefix("?"), keep_blank_values=True):
        if key.startswith("in_tree"):
            value = lookup.uuid_of(client, value)
        elif key.startswith("member_of"):
            value = aggregates_by_uuid(client, value)
        pairs.append((key, value))
    return urlencode(pairs, errors="replace")
