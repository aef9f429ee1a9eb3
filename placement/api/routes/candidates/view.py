"""The answer to GET /allocation_candidates, spliced together from rendered parts."""

import functools
import itertools
import operator
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

import orjson

from placement.api import versions
from placement.api.http.endpoints import Json
from placement.api.http.streaming import Pending, StreamedJson
from placement.api.versions import Microversion
from placement.db.sql.batches import batches
from placement.model.names import standard_first
from placement.model.trees import Candidates, Choice, Demand, ProviderNode, Tree

_Meetings = tuple[int, ...]  # for each slot, the first that has the same provider
_Columns = list[tuple[ProviderNode, ...]]  # for each slot, its provider in each of some choices

_CHOICES_IN_A_PIECE = 128
_UUID_LENGTH = 36
_BLANK = re.compile(r"<(\d+)>")
_in_order = functools.lru_cache(maxsize=512)(standard_first)


def render_candidates(
    found: Candidates, asked_classes: Container[str], version: Microversion
) -> StreamedJson:
    if version >= versions.NESTED_CANDIDATES:
        summaries = [tree.rendered or _render_tree(tree) for tree in found.trees]
    else:
        used = dict.fromkeys(provider for choice in found.choices for provider in choice)
        shown = asked_classes if version < versions.WHOLE_SUMMARIES else None
        summaries = [
            _members({provider.uuid: _summary(provider, version, shown)}) for provider in used
        ]
    return StreamedJson(
        [
            b'{"allocation_requests":[',
            _requests(found, version),
            b'],"provider_summaries":{',
            summaries,
            b"}}",
        ]
    )


def allocation_request(
    demands: Sequence[Demand], uuids: Sequence[str], version: Microversion
) -> Json:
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


def _requests(found: Candidates, version: Microversion) -> Pending:
    """Choices whose slots meet on providers in the same way differ only in their uuids.

    So each such form is rendered once, and filled in for many choices a column at a time.
    """
    pieces = [
        [(_form(found.demands, meetings, version), columns) for meetings, columns in _runs(some)]
        for some in batches(found.choices, _CHOICES_IN_A_PIECE)
    ]
    length = sum(form.length * len(columns[0]) for runs in pieces for form, columns in runs)

    def filled() -> Iterator[bytes]:
        for runs in pieces:
            texts = functools.reduce(operator.iadd, itertools.starmap(_filled, runs))
            if runs is pieces[0]:
                texts[0] = texts[0].removeprefix(",")
            yield "".join(texts).encode()

    return Pending(max(length - 1, 0), filled)


class _Form(NamedTuple):
    texts: list[str]  # fixed, and between each two the number of the slot whose uuid goes there
    length: int  # once filled in, with the comma before it


@functools.lru_cache(maxsize=256)
def _form(demands: tuple[Demand, ...], meetings: _Meetings, version: Microversion) -> _Form:
    blanks = [f"<{demand}>" for demand in meetings]
    texts = _BLANK.split(f",{orjson.dumps(allocation_request(demands, blanks, version)).decode()}")
    return _Form(texts, len("".join(texts[::2]).encode()) + len(texts) // 2 * _UUID_LENGTH)


def _runs(choices: list[Choice]) -> Iterable[tuple[_Meetings, _Columns]]:
    """Neighbours of one form. Most answers have only one, which is quick to see."""
    meetings, columns = _meetings(choices[0]), _columns(choices)
    meet_as_the_first = all(
        columns[demand] == columns[first] for demand, first in enumerate(meetings)
    )
    if meet_as_the_first and min(map(len, map(set, choices))) == len(set(meetings)):
        return [(meetings, columns)]
    return [(each, _columns(run)) for each, run in itertools.groupby(choices, _meetings)]


def _meetings(choice: Choice) -> _Meetings:
    return tuple(map(choice.index, choice))


def _columns(choices: Iterable[Choice]) -> _Columns:
    return list(zip(*choices, strict=True))


def _filled(form: _Form, columns: _Columns) -> list[str]:
    uuids = [[provider.uuid for provider in column] for column in columns]
    texts = form.texts * len(columns[0])
    for blank in range(1, len(form.texts), 2):
        texts[blank :: len(form.texts)] = uuids[int(form.texts[blank])]
    return texts


def _render_tree(tree: Tree) -> bytes:
    summaries = {provider.uuid: _summary(provider, versions.LATEST) for provider in tree.providers}
    for summary, provider in zip(summaries.values(), tree.providers, strict=True):
        summary |= {
            "parent_provider_uuid": provider.parent_uuid,
            "root_provider_uuid": tree.root.uuid,
        }
    tree.rendered = _members(summaries)
    return tree.rendered


def _summary(
    provider: ProviderNode, version: Microversion, classes: Container[str] | None = None
) -> Json:
    summary: Json = {
        "resources": {
            name: {"capacity": state.capacity, "used": state.used}
            for name, state in provider.inventories.items()
            if classes is None or name in classes
        }
    }
    if version >= versions.CANDIDATE_TRAITS:
        summary["traits"] = _in_order(provider.traits)
    return summary


def _members(document: Json) -> bytes:
    """An object without its braces."""
    return orjson.dumps(document)[1:-1]
