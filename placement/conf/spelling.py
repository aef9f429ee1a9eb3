"""Finding the names in a configuration that nothing reads, which oslo.config passes over.

A *slip* is a name that is all but a real one. Its author believes that the option is in force, so
it stops start-up. Any other unread name gets a warning, since deployment tools write options that
OpenStack Placement ignores too.
"""

import difflib
import logging
import os
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from placement.conf import options, syntax, values

LOG = logging.getLogger(__name__)

_OWN = options.NAMES
# What else OpenStack Placement reads in those sections.
_IGNORED = {
    "placement_database": {
        "connection_trace",
        "mysql_sql_mode",
        "slave_connection",
        "sqlite_synchronous",
    },
    "placement": {"allocation_candidates_generation_strategy", "allocation_conflict_retry_count"},
}
_DEPRECATED = ("DEFAULT", "auth_strategy")  # which is read from files, but from no variable
_OF_LIBRARIES = ("DEFAULT", "keystone_authtoken", "oslo_policy", "cors", "oslo_middleware")
_NAME = re.compile(r"[\w.-]+")
_VARIABLE = re.compile(r"OS_(.+?)__(.+)")
_NEAR_OPTION, _NEAR_SECTION = 0.6, 0.8  # difflib's ratios
_LETTERS_PER_SLIP = 8  # so oslo.db's min_pool_size is no slip for max_pool_size


class _Unread(NamedTuple):
    words: str
    is_slip: bool = False


def check(entries: Iterable[syntax.Entry]) -> None:
    """Warn of unread names in these entries and the environment, and raise SetupError for slips."""
    found = [
        (entry.place, each)
        for entry in entries
        if (entry.section, entry.name) != _DEPRECATED
        for each in _in_section(entry.section, entry.name)
    ]
    found += [(f"${name}", each) for name in os.environ for each in _in_variable(name)]
    places = {each: place for place, each in reversed(found)}  # a section's first option names it
    for each, place in reversed(places.items()):
        if not each.is_slip:
            LOG.warning("%s: %s", place, each.words)
    if slips := [f"{place}: {e.words}" for e, place in reversed(places.items()) if e.is_slip]:
        raise values.refusal(*slips)


def _in_variable(variable: str) -> Iterator[_Unread]:
    if match := _VARIABLE.fullmatch(variable):
        yield from _in_section(match[1], match[2].swapcase())  # only upper case is read
    for section, names in _OWN.items():
        name = variable.removeprefix(f"OS_{section.upper()}_")
        if name != variable and name.lower() in names:
            yield _Unread(f"it is not read. Did you mean OS_{section.upper()}__{name}?", True)


def _in_section(typed: str, name: str) -> Iterator[_Unread]:
    section = typed if typed == "DEFAULT" else typed.lower()  # as oslo.config does
    if section in _OWN:
        known = _OWN[section] | _IGNORED.get(section, set())
        if not _NAME.fullmatch(name):  # it lacks its =, and the rest may be a password
            yield _Unread(syntax.NOT_AN_OPTION, True)
        elif name not in known:
            yield _misplaced(section, name) or _misspelt(section, name, known)
        return
    meant = _nearest(section, [*_OWN, *_OF_LIBRARIES], _NEAR_SECTION)
    if meant and meant != section:
        is_slip = meant in _OWN and _is_slip(section, meant)
        yield _Unread(f"there is no section [{section}]. Did you mean [{meant}]?", is_slip)
        if is_slip:
            return
    yield from filter(None, [_misplaced(section, name)])


def _misplaced(section: str, name: str) -> _Unread | None:
    home = next((each for each, names in _OWN.items() if name in names), None)
    return _Unread(f"[{section}] {name} is not read. It belongs in [{home}].") if home else None


def _misspelt(section: str, name: str, known: Collection[str]) -> _Unread:
    words = f"[{section}] has no option {name}."
    if not (meant := _nearest(name, known, _NEAR_OPTION)):
        return _Unread(words)
    is_slip = meant in _OWN[section] and _is_slip(name, meant)
    return _Unread(f"{words} The nearest is {meant}.", is_slip)


def _nearest(word: str, known: Iterable[str], least_ratio: float) -> str | None:
    by_form = {_folded(each): each for each in known}
    close = difflib.get_close_matches(_folded(word), by_form, 1, least_ratio)
    return by_form[close[0]] if close else None


def _is_slip(word: str, meant: str) -> bool:
    """Return whether one letter, or one in eight, is added, missing, wrong or out of place."""
    blocks = difflib.SequenceMatcher(None, _folded(word), meant).get_matching_blocks()
    wrong = max(len(word), len(meant)) - sum(each.size for each in blocks)
    return wrong <= max(1, len(meant) // _LETTERS_PER_SLIP)


def _folded(name: str) -> str:
    return name.lower().replace("-", "_")
