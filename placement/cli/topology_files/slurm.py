"""Reading Slurm's topology.conf, which has either a tree of switches or a row of blocks."""

import graphlib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from placement.cli import suggestions, typed
from placement.cli.fleet_files.nodes import InvalidLine
from placement.cli.topology_files.entries import Entry, expanded
from placement.model.descriptions.topology import MOST_LEVELS
from placement.model.errors import Invalid

_SWITCH, _BLOCK, _SIZES = "SwitchName", "BlockName", "BlockSizes"
# The key that says what a line defines, and the others that the line may have.
_KEYS = {_SWITCH: ("Nodes", "Switches", "LinkSpeed"), _BLOCK: ("Nodes",), _SIZES: ()}
_SPELLINGS = {key.lower(): key for kind, others in _KEYS.items() for key in (kind, *others)}
_KEY = re.compile(r"(?<!\S)(\w+)\s*=")
_SWITCH_LEVELS = ("leaf", "spine", "core", *(f"level{n}" for n in range(4, MOST_LEVELS + 2)))


class _Statement(NamedTuple):
    line: int
    kind: str  # one of _KEYS
    values: dict[str, str]


def read(text: str, levels: Sequence[str]) -> tuple[Sequence[str], list[Entry]]:
    """Return the levels and the entries of a file. `levels` names them, unless it is empty."""
    statements = [_statement(line, words) for line, words in _logical_lines(text)]
    has_switches = statements[0].kind == _SWITCH
    if other := next((e for e in statements if (e.kind == _SWITCH) != has_switches), None):
        raise InvalidLine(other.line, "a file has either switches or blocks, and this has both.")
    defaults, entries = _of_switches(statements) if has_switches else _of_blocks(statements)
    most = len(defaults)
    # The levels at the top that have only one domain tell nothing.
    least = most - next((n for n in range(most) if len({e.path[n] for e in entries}) > 1), most - 1)
    levels = levels or (defaults[-least:] if has_switches else defaults)
    if not least <= len(levels) <= most:
        raise Invalid(
            f"--levels needs a name for each level of the file, from the widest down, as in "
            f"--levels {','.join(defaults[-least:])}. It has {len(levels)}."
        )
    return levels, [each._replace(path=each.path[-len(levels) :]) for each in entries]


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each statement with its first line, without comments, and with continuations joined."""
    parts: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        words = line.partition("#")[0].rstrip()
        parts.append(words.removesuffix("\\"))
        if not words.endswith("\\"):
            if whole := "".join(parts).strip():
                yield number - len(parts) + 1, whole
            parts = []


def _statement(line: int, words: str) -> _Statement:
    stray, *pairs = _KEY.split(words)
    if stray.lower().startswith("include "):
        raise InvalidLine(line, "Include is not followed. Put that file's lines here.")
    if stray:
        raise InvalidLine(line, f"'{stray.strip()[:80]}' is not of the form Key=value.")
    values: dict[str, str] = {}
    for written, value in zip(pairs[::2], pairs[1::2], strict=True):
        if not (key := _SPELLINGS.get(written.lower())):
            known = _SPELLINGS.values()
            hint = suggestions.did_you_mean([written], known) or f" Use {', '.join(known)}."
            raise InvalidLine(line, f"there is no key {written[:80]}.{hint}")
        if key in values:
            raise InvalidLine(line, f"{key} is given twice.")
        values[key] = value.strip().strip("\"'")
        if not values[key]:
            raise InvalidLine(line, f"{key} has no value.")
    if not (kind := next((key for key in values if key in _KEYS), None)):
        raise InvalidLine(
            line, f"it has no {_SWITCH} or {_BLOCK}. To continue a line, end it with a backslash."
        )
    if foreign := values.keys() - {kind, *_KEYS[kind]}:
        raise InvalidLine(line, f"{min(foreign)} cannot go with {kind}.")
    if kind != _SIZES and len(values[kind].split()) > 1:
        raise InvalidLine(line, f"{kind} takes one word, not '{values[kind][:80]}'.")
    if kind == _SWITCH and ("Nodes" in values) == ("Switches" in values):
        raise InvalidLine(line, f"{values[kind]} needs either Nodes or Switches.")
    return _Statement(line, kind, values)


def _by_name(statements: Sequence[_Statement]) -> dict[str, _Statement]:
    found: dict[str, _Statement] = {}
    for each in statements:
        name = each.values[each.kind]
        if (first := found.setdefault(name, each)) is not each:
            raise InvalidLine(each.line, f"{name} is defined twice, first on line {first.line}.")
    return found


def _of_switches(statements: Sequence[_Statement]) -> tuple[Sequence[str], list[Entry]]:
    """Return the default levels, and an entry for each leaf.

    A switch's level is its height above the leaves. Where a branch skips a level, the switch
    beneath the gap stands for that level too.
    """
    switches = _by_name(statements)
    children = {name: _children(each, switches) for name, each in switches.items()}
    heights = _heights(children, switches)
    parents = _parents(children, heights, switches)
    depth = max(heights.values()) + 1

    def path(name: str) -> tuple[str, ...]:
        upward = []
        for height in range(depth):
            if name in parents and heights[parents[name]] == height:
                name = parents[name]
            upward.append(name)
        return tuple(reversed(upward))

    leaves = ((name, each) for name, each in switches.items() if not children[name])
    entries = [Entry(each.line, path(name), each.values["Nodes"]) for name, each in leaves]
    return _SWITCH_LEVELS[:depth][::-1], entries


def _children(switch: _Statement, switches: dict[str, _Statement]) -> list[str]:
    names = expanded(switch.values["Switches"], switch.line) if "Switches" in switch.values else []
    if unknown := next((name for name in names if name not in switches), None):
        hint = suggestions.did_you_mean([unknown], switches)
        raise InvalidLine(switch.line, f"no line defines the switch {unknown}.{hint}")
    return names


def _heights(children: dict[str, list[str]], switches: dict[str, _Statement]) -> dict[str, int]:
    """Return each switch's greatest distance from a leaf, by a topological sort."""
    heights: dict[str, int] = {}
    try:
        for name in graphlib.TopologicalSorter(children).static_order():
            heights[name] = max((heights[child] + 1 for child in children[name]), default=0)
            if heights[name] > MOST_LEVELS:
                why = f"{name} has over {MOST_LEVELS} levels of switches beneath it."
                raise InvalidLine(switches[name].line, why)
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        why = f"the switches form a cycle: {' > '.join(cycle)[:200]}."
        raise InvalidLine(switches[cycle[0]].line, why) from None
    return heights


def _parents(
    children: dict[str, list[str]], heights: dict[str, int], switches: dict[str, _Statement]
) -> dict[str, str]:
    """Return each switch's parent. Of switches with the same children, the first stands for all.

    It works from the leaves up, so that the planes of a fat tree merge level by level.
    """
    parents: dict[str, str] = {}
    first_with: dict[frozenset[str], str] = {}
    merged: dict[str, str] = {}
    for name in sorted(filter(children.get, children), key=heights.__getitem__):
        below = [merged.get(child, child) for child in children[name]]
        merged[name] = first_with.setdefault(frozenset(below), name)
        for child in below:
            if (other := parents.setdefault(child, merged[name])) != merged[name]:
                raise InvalidLine(
                    switches[name].line,
                    f"{child} is under {name} here, and under {other} on line "
                    f"{switches[other].line}. Their children differ, so this is not one tree.",
                )
    return parents


def _of_blocks(statements: Sequence[_Statement]) -> tuple[Sequence[str], list[Entry]]:
    """Return the default levels, and an entry for each block.

    Each larger size is a level, whose domains are runs of consecutive blocks. As in Slurm, a block
    without nodes keeps its place in a run.
    """
    blocks = _by_name([each for each in statements if each.kind == _BLOCK])
    base, *larger = _sizes([each for each in statements if each.kind == _SIZES])
    if not any("Nodes" in each.values for each in statements):
        raise InvalidLine(statements[0].line, f"no line has a {_BLOCK} with Nodes.")
    names = list(blocks)

    def run_around(index: int, length: int) -> str:
        first = index - index % length
        last = min(first + length, len(names)) - 1
        return names[first] if first == last else f"{names[first]}..{names[last]}"

    lengths = [size // base for size in (*reversed(larger), base)]
    entries = [
        Entry(each.line, tuple(run_around(index, n) for n in lengths), each.values["Nodes"])
        for index, each in enumerate(blocks.values())
        if "Nodes" in each.values
    ]
    return [*(f"block{size}" for size in reversed(larger)), "block"], entries


def _sizes(statements: Sequence[_Statement]) -> list[int]:
    if not statements:
        return [1]
    if statements[1:]:
        why = f"{_SIZES} is given twice, first on line {statements[0].line}."
        raise InvalidLine(statements[1].line, why)
    words = typed.items(statements[0].values[_SIZES])
    sizes = [int(word) if re.fullmatch("[0-9]{1,9}", word) else 0 for word in words]
    if not (sizes and all(sizes)) or any(b <= a or b % a for a, b in itertools.pairwise(sizes)):
        why = f"{_SIZES} takes rising numbers, each a multiple of the one before, as in 18,72."
        raise InvalidLine(statements[0].line, why)
    return sizes
