"""Recognising the deliberate differences from OpenStack Placement, of docs/differences.md.

Each rule is as narrow as the two answers allow, so that it hides no other difference.
"""

import functools
import re
import unicodedata
from collections import Counter
from typing import Any, NamedTuple
from urllib.parse import unquote

import orjson

from placement.cli.comparing.services import CANDIDATES, Answer, Get, Service
from placement.client.core import path
from placement.model.fleet.providers import in_single_precision
from placement.model.names import (
    COMPUTE_STATUS_DISABLED,
    CUSTOM_FPGA_CONTEXT,
    CUSTOM_PREFIX,
    FPGA_CONTEXT,
    SHARES_VIA_AGGREGATE,
)

ABSENT = object()
STATUS = "HTTP status"
TOO_MANY_TO_LIST = "Queries with too many candidates to list, of which only the number was compared"
_SUMMARIES = "provider_summaries"
_NAME_LISTS = {"/traits": "traits", "/resource_classes": "resource_classes"}
_STANDARD_NAME = re.compile(rf"/(traits|resource_classes)/(?!{CUSTOM_PREFIX})[A-Z0-9_]+")
_NAME_FILTERS = ("in:", "startswith:")
_MAPPINGS, _TYPED_USAGES = 34, 38  # microversions

_STANDARD_NAMES = "Standard traits and classes that only one release has"
_FPGA = f"{FPGA_CONTEXT} is a standard class, and {CUSTOM_FPGA_CONTEXT} after an export"
_DISABLED_HOST = f"A disabled host has {COMPUTE_STATUS_DISABLED} after an export"
_SPELLING = "Case, accents and trailing spaces count in a name"


class Difference(NamedTuple):
    at: tuple[str, ...]  # the keys that lead to it
    a: Any  # or ABSENT
    b: Any


class Explainer:
    """Gives reasons for differences. `ours` is None unless just one service is this one."""

    def __init__(self, ours: Service | None) -> None:
        self._ours = ours
        self._lookup = functools.cache(self._body)

    def reasons(
        self, request: Get, answers: list[Answer], differences: list[Difference], a: Service
    ) -> list[str | None]:
        """Return the reason for each difference, or None where it has none."""
        if self._ours is None:
            return [_name_list(request, each.at) for each in differences]
        is_swapped = a is not self._ours
        ours, theirs = reversed(answers) if is_swapped else answers
        if differences[0].at == (STATUS,):
            return [self._outcome(request, ours, theirs)]
        # From here on, a difference has this service's value first.
        differences = (
            [Difference(at, y, x) for at, x, y in differences] if is_swapped else differences
        )
        query = _Query(request)
        found = {d.at: self._candidate(query, d) for d in differences if d.at[0] == CANDIDATES}
        # A whole summary comes and goes with the candidates in its tree.
        cause = next(iter(found.values()), None)
        found |= {at: cause for at, _, _ in differences if at[:-1] == (_SUMMARIES,)}
        return [found[d.at] if d.at in found else self._value(request, d) for d in differences]

    def _outcome(self, request: Get, ours: Answer, theirs: Answer) -> str | None:
        if ours.is_past_a_limit:
            return "Requests past one of the limits"
        refuser = {FPGA_CONTEXT: theirs, CUSTOM_FPGA_CONTEXT: ours}
        named = refuser.keys() & re.findall(r"\w+", unquote(request.target))
        if any(refuser[name].status in (400, 404) for name in named):
            return _FPGA
        if {ours.status, theirs.status} == {200, 404} and _STANDARD_NAME.fullmatch(request.path):
            return _STANDARD_NAMES
        if (ours.status, theirs.status) == (400, 200):
            if _is_odd(request):
                return "Odd queries are refused"
            if theirs.body.get(CANDIDATES) == {} and self._names_unknown_class(request):
                return "An unknown class is always refused"
        if (ours.status, theirs.status) == (200, 500):
            is_untyped = request.version >= _TYPED_USAGES and "consumer_type=" not in request.target
            if request.path == "/usages" and is_untyped:
                return "OpenStack Placement fails on usages without a consumer type"
            sharing = self._sharing().values()
            if CANDIDATES in ours.body and any(each["parent_provider_uuid"] for each in sharing):
                return "OpenStack Placement fails on a sharing provider that has a parent"
        return None

    def _value(self, request: Get, difference: Difference) -> str | None:
        at, ours, theirs = difference
        is_theirs_alone = ours is ABSENT
        if at[-1] == "allocation_ratio" and ABSENT not in (ours, theirs):
            is_rounded = in_single_precision(ours) == in_single_precision(theirs)
            return "Allocation ratios that agree to six digits" if is_rounded else None
        if at[-2:] == ("traits", COMPUTE_STATUS_DISABLED) and is_theirs_alone:
            provider = at[1] if at[0] == _SUMMARIES else request.path.split("/")[-2]
            # The list of traits in use names no provider. Each was compared by itself.
            if not provider or self._is_disabled(provider):
                return _DISABLED_HOST
        if request.path == "/resource_providers" and len(at) == 2:
            if COMPUTE_STATUS_DISABLED in request.target and self._is_disabled(at[1]):
                return _DISABLED_HOST
            asked = dict(request.query).get("name")
            if is_theirs_alone and asked and _is_respelt(asked, theirs["name"]):
                return _SPELLING
        if request.path == "/traits" and is_theirs_alone:
            asked = dict(request.query).get("name", "").partition(":")[2]
            if asked != asked.upper():
                return _SPELLING
        return _name_list(request, at)

    def _candidate(self, query: "_Query", difference: Difference) -> str | None:
        (_, text), ours, theirs = difference
        candidate = orjson.loads(text)
        amounts = _amounts_by_provider(candidate)
        if ABSENT not in (ours, theirs):
            is_repeat = query.version < _MAPPINGS and ours < theirs
            return "Candidates that look the same are listed once" if is_repeat else None
        if ours is ABSENT and any(map(self._is_withheld, amounts)):
            return "A disabled or down provider is in no candidate"
        # An inflated amount makes a wrong candidate, and the right one goes missing.
        is_right = sum(map(Counter, amounts.values()), Counter()) == query.total
        if query.can_be_inflated and is_right == (theirs is ABSENT):
            return "OpenStack Placement inflates the amounts of a class that two groups want"
        if query.has_lost_tree if ours is ABSENT else query.has_only_forbidden:
            return "Every condition of a group without resources applies"
        if theirs is ABSENT and query.is_mixed:
            sharing = self._sharing()
            unsuffixed = candidate.get("mappings", {}).get("")
            if unsuffixed.keys() <= sharing.keys() if unsuffixed else amounts.keys() & sharing:
                return "Sharing providers are joined to every tree that they serve"
        return None

    def _names_unknown_class(self, request: Get) -> bool:
        classes = self._lookup("/resource_classes")["resource_classes"]
        return not _Query(request).total.keys() <= classes.keys()

    def _sharing(self) -> dict[str, Any]:
        found = self._lookup(f"/resource_providers?required={SHARES_VIA_AGGREGATE}")
        return dict(found["resource_providers"])

    def _is_disabled(self, uuid: str) -> bool:
        return self._status_of(uuid).get("enabled") is False

    def _is_withheld(self, uuid: str) -> bool:
        return bool(self._status_of(uuid).get("withheld_by"))

    def _status_of(self, uuid: str) -> dict[str, Any]:
        return self._lookup(path("resource_providers", uuid, "status"))

    def _body(self, target: str) -> dict[str, Any]:
        assert self._ours is not None
        return self._ours.get(Get(target, self._ours.newest_version)).body


class _Query:
    """The features of a candidates query that OpenStack Placement answers wrongly."""

    def __init__(self, request: Get) -> None:
        self.version = request.version
        groups: dict[str, dict[str, list[str]]] = {}
        for key, value in request.query:
            if match := re.fullmatch("(resources|required|member_of|in_tree)(.*)", key):
                groups.setdefault(match[2], {}).setdefault(match[1], []).append(value)
        wanted = {s: _amounts(g["resources"][-1]) for s, g in groups.items() if "resources" in g}
        self.total = sum(wanted.values(), Counter[str]())
        unsuffixed = wanted.pop("", Counter())
        self.is_mixed = bool(unsuffixed) and len(groups) > 1
        self.can_be_inflated = dict(request.query).get("group_policy") != "none" and any(
            unsuffixed.keys() & each.keys() for each in wanted.values()
        )
        resourceless = [group for group in groups.values() if "resources" not in group]
        self.has_lost_tree = any("in_tree" in group for group in resourceless)
        self.has_only_forbidden = not all(map(_requires_something, resourceless))


def _requires_something(group: dict[str, list[str]]) -> bool:
    traits = [name for text in group.get("required", ()) for name in text.split(",")]
    return any(not each.strip().startswith("!") for each in [*traits, *group.get("member_of", ())])


def _amounts(text: str) -> Counter[str]:
    pairs = re.findall(r"(\w+)\s*:\s*\+?(\d+)", text)
    return Counter({CUSTOM_FPGA_CONTEXT if c == FPGA_CONTEXT else c: int(n) for c, n in pairs})


def _amounts_by_provider(candidate: dict[str, Any]) -> dict[str, dict[str, int]]:
    found = {}
    for key, value in candidate["allocations"].items():
        if isinstance(value, int):  # before microversion 1.12, an item of a list
            value = orjson.loads(key)
            key = value["resource_provider"]["uuid"]
        found[key] = value["resources"]
    return found


def _is_odd(request: Get) -> bool:
    """Return whether the query is of a malformed kind that OpenStack Placement lets pass."""
    policies = {value for key, value in request.query if key == "group_policy"}
    return not policies <= {"none", "isolate"} or any(
        "\0" in value
        or (key.startswith(("required", "root_required")) and "!!" in value)
        or (request.path == "/traits" and key == "name" and not value.startswith(_NAME_FILTERS))
        for key, value in request.query
    )


def _name_list(request: Get, at: tuple[str, ...]) -> str | None:
    """Return the reason why only one of the whole lists of traits or classes has a name."""
    if len(at) != 2 or _NAME_LISTS.get(request.path) != at[0] or "associated" in request.target:
        return None
    if at[1] in (FPGA_CONTEXT, CUSTOM_FPGA_CONTEXT):
        return _FPGA
    return None if at[1].startswith(CUSTOM_PREFIX) else _STANDARD_NAMES


def _is_respelt(asked: str, name: str) -> bool:
    """Return whether the names differ, though MariaDB's default collation finds them equal."""

    def folded(text: str) -> str:
        letters = unicodedata.normalize("NFD", text.rstrip(" ").casefold())
        return "".join(each for each in letters if not unicodedata.combining(each))

    return asked != name and folded(asked) == folded(name)
