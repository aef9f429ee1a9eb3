"""Finding which of a sheet's columns are levels, and their order, by headings and values."""

import itertools
import re
from collections.abc import Mapping, Sequence

from placement.model.errors import Invalid

# Words for levels, from the widest down. Sites differ on the order of those in one set.
_TIERS = (
    {"region", "zone", "az", "site", "dc", "datacenter", "datacentre", "campus", "building"},
    {"floor", "hall", "room", "core"},
    {"superblock", "superpod", "pod", "block", "island", "row", "aisle", "spine"},
    {"rack", "cabinet", "leaf", "tor", "switch"},
    {"chassis", "enclosure"},
)
# Words for facts about a host.
_FACTS = {
    *("serial", "sn", "asset", "tag", "tags", "uuid", "ip", "mac", "bmc", "address", "port"),
    *("note", "notes", "comment", "comments", "remark", "remarks", "description", "date"),
    *("model", "vendor", "type", "os", "cpu", "cpus", "cores", "gpu", "gpus", "memory", "ram"),
    *("owner", "team", "role", "state", "status", "pool", "partition", "position", "slot", "u"),
}
# Words that may stand beside those for levels, as in `Rack ID`.
_FILLERS = {"id", "name", "no", "nr", "num", "number", "label"}
_FEWEST_TELLING_HOSTS = 3


def levels_of(values: Mapping[str, Sequence[str]], hosts: int) -> list[str]:
    """Return the headings of the levels from the widest down, or raise Invalid if it is unclear.

    `values` has each column's cells. `hosts` is their number, or 0 if a row has several.
    """
    # Beside a word for a level, as in `gpu pod` or `rack position`, that for a fact proves nothing.
    given = [name for name in values if _tier(name) or not _FACTS & _words(name)]
    lowest = max(map(_tier, given), default=0)
    levels = [name for name in given if not _may_be_fact(name, values[name], hosts, lowest)]
    if not levels or levels != given:
        other = next(name for name in given or values if name not in levels)
        example = f", as in --levels {','.join(levels)}" if levels else ""
        raise Invalid(
            f"{other} does not look like a level. Pick the levels with --levels{example}."
        )
    if all(map(_tier, levels)):
        levels.sort(key=_tier)
    for upper, lower in itertools.combinations(levels, 2):
        if _tier(upper) > _tier(lower) > 0 or (
            # Values cannot overrule both the headings and their order: each block may have one r1.
            not (0 < _tier(upper) < _tier(lower) and given.index(upper) < given.index(lower))
            and _lies_in(values[upper], values[lower])
        ):
            raise Invalid(
                f"it is unclear whether {upper} or {lower} is the wider. Give the levels from the "
                "widest down with --levels."
            )
    return levels


def _words(heading: str) -> set[str]:
    return set(re.findall("[a-z]+", heading))


def _tier(heading: str) -> int:
    """Return the number of a heading's tier, from 1 for the widest, or 0 if it is unknown."""
    return next((n for n, tier in enumerate(_TIERS, 1) if tier & _words(heading)), 0)


def is_level_word(heading: str) -> bool:
    return any(heading in tier for tier in _TIERS)


def _may_be_fact(heading: str, values: Sequence[str], hosts: int, lowest: int) -> bool:
    """Return whether a column may be no level, given the tier of the lowest that is surely one.

    Beside such a level, a heading must have only words for levels. And no level but the lowest has
    another value for each host, as the numbers of a sheet's rows do.
    """
    if lowest and not (_tier(heading) and all(map(is_level_word, _words(heading) - _FILLERS))):
        return True
    return len(set(values)) >= hosts >= _FEWEST_TELLING_HOSTS and not 0 < lowest == _tier(heading)


def _lies_in(one: Sequence[str], other: Sequence[str]) -> bool:
    """Return True if the first column has more values, and each goes with one of the other's."""
    return len(set(zip(one, other, strict=True))) == len(set(one)) > len(set(other))
