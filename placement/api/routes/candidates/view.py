"""The answer to GET /allocation_candidates, streamed from parts that are rendered once.

A tree's provider summaries are cached on the tree. Allocation requests are filled in from
templates, since most differ only in their uuids.
"""

import functools
import itertools
import operator
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from threading import Lock
from typing import NamedTuple

import orjson
from cachetools import LRUCache, cached

from placement.api import versions
from placement.api.http.endpoints import Json
from placement.api.http.streaming import LazyText, StreamedJson
from placement.api.versions import Microversion
from placement.db.sql.batches import batches
from placement.model.checkpoints import checkpoint
from placement.model.names import standard_first
from placement.model.search.trees import Candidates, Choice, Demand, ProviderNode, Tree

_Pattern = tuple[int, ...]  # for each demand, the index of the first with the same provider
_Columns = list[tuple[ProviderNode, ...]]  # for each demand, its provider in each choice of a run

_CHOICES_PER_PIECE = 128
_UUID_LENGTH = 36
_CACHED_CHARACTERS = 250_000  # of templates
_PLACEHOLDER = re.compile(r"<(\d+)>")
_sorted_traits = functools.lru_cache(maxsize=512)(standard_first)


def render_candidates(
    found: Candidates, asked_classes: Container[str], version: Microversion
) -> StreamedJson:
    """Return the whole answer. Old microversions' summaries show only `asked_classes`."""
    if version >= versions.NESTED_CANDIDATES:
        summaries = [tree.rendered or _render_tree(tree) for tree in found.trees]
    else:
        used = dict.fromkeys(provider for choice in found.choices for provider in choice)
        shown = asked_classes if version < versions.WHOLE_SUMMARIES else None
        summaries = [
            _json_members({provider.uuid: _summary(provider, version, shown)}) for provider in used
        ]
    return StreamedJson(
        [
            b'{"allocation_requests":[',
            _allocation_requests(found, version),
            b'],"provider_summaries":{',
            summaries,
            b"}}",
        ]
    )


def allocation_request(
    demands: Sequence[Demand], uuids: Sequence[str], version: Microversion
) -> Json:
    """Return one candidate as JSON, given the uuid of the provider for each demand."""
    taken: dict[str, Counter[str]] = {}
    mappings: dict[str, dict[str, None]] = {}
    for demand, uuid in zip(demands, uuids, strict=True):
        mappings.setdefault(demand.suffix, {})[uuid] = None
        for resource_class, amount in demand.resources:
            taken.setdefault(uuid, Counter())[resource_class] += amount
    if version < versions.KEYED_ALLOCATIONS:
        listed = [{"resource_provider": {"uuid": u}, "resources": r} for u, r in taken.items()]
        return {"allocations": listed}
    request: Json = {"allocations": {uuid: {"resources": each} for uuid, each in taken.items()}}
    if version >= versions.MAPPINGS:
        request["mappings"] = {suffix: list(uuids) for suffix, uuids in mappings.items()}
    return request


def _allocation_requests(found: Candidates, version: Microversion) -> LazyText:
    """Return the items of `allocation_requests`, to be rendered as they are sent.

    Choices with the same pattern differ only in their uuids. So each pattern's template is rendered
    once, and filled in for many choices a column at a time.
    """
    pieces = []
    for some in batches(found.choices, _CHOICES_PER_PIECE):
        checkpoint()
        pieces.append([(_template(found.demands, each, version), own) for each, own in _runs(some)])
    length = sum(template.length * len(columns[0]) for runs in pieces for template, columns in runs)

    def filled() -> Iterator[bytes]:
        for runs in pieces:
            texts = functools.reduce(operator.iadd, itertools.starmap(_fill, runs))
            if runs is pieces[0]:
                texts[0] = texts[0].removeprefix(",")
            yield "".join(texts).encode()

    return LazyText(max(length - 1, 0), filled)


class _Template(NamedTuple):
    """The JSON text of an allocation request, with gaps for the providers' uuids."""

    texts: list[str]  # fixed text at even positions; at odd ones, the index of a demand
    length: int  # once filled in, with the comma before it


@cached(LRUCache(_CACHED_CHARACTERS, getsizeof=operator.attrgetter("length")), lock=Lock())
def _template(demands: tuple[Demand, ...], pattern: _Pattern, version: Microversion) -> _Template:
    placeholders = [f"<{index}>" for index in pattern]
    texts = _PLACEHOLDER.split(
        f",{orjson.dumps(allocation_request(demands, placeholders, version)).decode()}"
    )
    return _Template(texts, len("".join(texts[::2]).encode()) + len(texts) // 2 * _UUID_LENGTH)


def _runs(choices: list[Choice]) -> Iterable[tuple[_Pattern, _Columns]]:
    """Return the runs of consecutive choices with one pattern, each as its pattern and columns."""
    pattern, columns = _pattern(choices[0]), _columns(choices)
    # A fast path that compares whole columns, since most answers have only one pattern.
    repeats_as_the_first = all(
        columns[index] == columns[first] for index, first in enumerate(pattern)
    )
    if repeats_as_the_first and min(map(len, map(set, choices))) == len(set(pattern)):
        return [(pattern, columns)]
    return [(each, _columns(run)) for each, run in itertools.groupby(choices, _pattern)]


def _pattern(choice: Choice) -> _Pattern:
    """Return which demands share a provider: (0, 1, 0) if the first and the third do."""
    return tuple(map(choice.index, choice))


def _columns(choices: Iterable[Choice]) -> _Columns:
    return list(zip(*choices, strict=True))


def _fill(template: _Template, columns: _Columns) -> list[str]:
    """Return the strings that, joined, give the template once for each choice in `columns`."""
    uuids = [[provider.uuid for provider in column] for column in columns]
    texts = template.texts * len(columns[0])
    for position in range(1, len(template.texts), 2):
        texts[position :: len(template.texts)] = uuids[int(template.texts[position])]
    return texts


def _render_tree(tree: Tree) -> bytes:
    """Return the tree's provider summaries as JSON, and cache them on the tree."""
    summaries = {provider.uuid: _summary(provider, versions.LATEST) for provider in tree.providers}
    for summary, provider in zip(summaries.values(), tree.providers, strict=True):
        summary |= {
            "parent_provider_uuid": provider.parent_uuid,
            "root_provider_uuid": tree.root.uuid,
        }
    tree.rendered = _json_members(summaries)
    return tree.rendered


def _summary(
    provider: ProviderNode, version: Microversion, classes: Container[str] | None = None
) -> Json:
    """Return a provider's summary, with only `classes` if those are given."""
    summary: Json = {
        "resources": {
            name: {"capacity": state.capacity, "used": state.used + state.held}
            for name, state in provider.inventories.items()
            if classes is None or name in classes
        }
    }
    if version >= versions.CANDIDATE_TRAITS:
        summary["traits"] = _sorted_traits(provider.traits)
    return summary


def _json_members(document: Json) -> bytes:
    """Return the JSON text of an object without its braces."""
    return orjson.dumps(document)[1:-1]
