"""The answer to GET /allocation_candidates, spliced together from rendered parts."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence

import orjson

from placement.api import versions
from placement.api.endpoints import Json
from placement.api.splicing import Spliced
from placement.api.versions import Change
from placement.model.names import standard_first
from placement.model.trees import Candidates, Choice, Node, Slot, Tree

_CHOICES_IN_A_PIECE = 128
_BLANK = re.compile(r"<(\d+)>")
_in_order = functools.lru_cache(maxsize=512)(standard_first)


def render(found: Candidates, asked_classes: Container[str], version: Change) -> Spliced:
    if version >= versions.NESTED_CANDIDATES:
        summaries = [tree.rendered or _render_tree(tree) for tree in found.trees]
    else:
        used = dict.fromkeys(node for choice in found.choices for node in choice)
        shown = asked_classes if version < versions.WHOLE_SUMMARIES else None
        summaries = [_members({node.uuid: _summary(node, version, shown)}) for node in used]
    return Spliced(
        [
            b'{"allocation_requests":[',
            list(_requests(found, version)),
            b'],"provider_summaries":{',
            summaries,
            b"}}",
        ]
    )


def allocation_request(slots: Sequence[Slot], uuids: Sequence[str], version: Change) -> Json:
    taken: dict[str, Counter[str]] = {}
    mappings: dict[str, dict[str, None]] = {}
    for slot, uuid in zip(slots, uuids, strict=True):
        mappings.setdefault(slot.suffix, {})[uuid] = None
        for resource_class, amount in slot.resources:
            taken.setdefault(uuid, Counter())[resource_class] += amount
    if version < versions.KEYED_ALLOCATIONS:
        listed = [{"resource_provider": {"uuid": u}, "resources": r} for u, r in taken.items()]
        return {"allocations": listed}
    request: Json = {"allocations": {uuid: {"resources": each} for uuid, each in taken.items()}}
    if version >= versions.MAPPINGS:
        request["mappings"] = {suffix: list(uuids) for suffix, uuids in mappings.items()}
    return request


def _requests(found: Candidates, version: Change) -> Iterator[bytes]:
    """Choices whose slots meet on providers in the same way differ only in their uuids.

    So each such form is rendered once, and filled in for many choices a column at a time.
    """

    @functools.lru_cache(maxsize=1024)
    def form(meetings: tuple[int, ...]) -> list[str]:
        """Fixed texts, and between each two the number of the slot whose uuid goes there."""
        blanks = [f"<{slot}>" for slot in meetings]
        text = orjson.dumps(allocation_request(found.slots, blanks, version)).decode()
        return _BLANK.split(f",{text}")

    for start in range(0, len(found.choices), _CHOICES_IN_A_PIECE):
        pieces: list[str] = []
        choices = found.choices[start : start + _CHOICES_IN_A_PIECE]
        for meetings, run in itertools.groupby(choices, _meetings):
            pieces += _filled(form(meetings), list(run))
        pieces[0] = pieces[0].removeprefix(",")
        yield "".join(pieces).encode()


def _meetings(choice: Choice) -> tuple[int, ...]:
    return tuple(map(choice.index, choice))


def _filled(form: list[str], choices: list[Choice]) -> list[str]:
    uuids = [[node.uuid for node in column] for column in zip(*choices, strict=True)]
    pieces = form * len(choices)
    for blank in range(1, len(form), 2):
        pieces[blank :: len(form)] = uuids[int(form[blank])]
    return pieces


def _render_tree(tree: Tree) -> bytes:
    summaries = {node.uuid: _summary(node, versions.LATEST) for node in tree.nodes}
    for summary, node in zip(summaries.values(), tree.nodes, strict=True):
        summary |= {"parent_provider_uuid": node.parent_uuid, "root_provider_uuid": tree.root.uuid}
    tree.rendered = _members(summaries)
    return tree.rendered


def _summary(node: Node, version: Change, classes: Container[str] | None = None) -> Json:
    summary: Json = {
        "resources": {
            name: {"capacity": stock.capacity, "used": stock.used}
            for name, stock in node.stock.items()
            if classes is None or name in classes
        }
    }
    if version >= versions.CANDIDATE_TRAITS:
        summary["traits"] = _in_order(node.traits)
    return summary


def _members(document: Json) -> bytes:
    """An object without its braces."""
    return orjson.dumps(document)[1:-1]
