"""Host lists as pdsh and Slurm write them: `compute-[01-08,12],login-0`."""

import itertools
import math
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from placement.model.errors import Invalid, LimitExceeded, listed
from placement.model.names import MAX_PROVIDER_NAME_LENGTH
from placement.model.settings import Limits

_TERM = re.compile(r"(?:[^\s,\[\]]|\[[^\[\]]*\])+")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18})(?:/([1-9][0-9]{0,8}))?)?")
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,18})([^0-9]*)")
# Other tools read the other signs as set operations, wildcards or groups to look up.
_OUTSIDE_BRACKETS = re.compile(r"[\w.:+=-]*")


def expand(text: str, most: int = Limits().max_hosts) -> list[str]:
    """Return the names in a host list, each once. Commas and white space both separate terms."""
    for term in _TERM.findall(text):
        if term.startswith("-"):
            raise _malformed(term, "a minus cannot take a host out. List only those that are in")
        if "=" in term:
            raise _malformed(term, "it is a setting, as in slurm.conf. Give only the hosts' names")
        if term.startswith(("ssh:", "rsh:", "mrsh:", "exec:")):
            raise _malformed(term, "it starts with a way to connect. Give only the hosts' names")
        if term[0] in ".:+" or ".." in term:
            raise _malformed(term, "a name starts with a letter or a digit, and has no two dots")
    return expand_stored(text, most)


def expand_stored(text: str, most: int = sys.maxsize) -> list[str]:
    """Return the names in a pool's or token's host list, which a laxer release may have taken."""
    terms = _TERM.findall(text)
    if not terms or _TERM.sub("", text).replace(",", "").strip():
        raise _malformed(text, "it is empty, or its brackets do not pair up")
    # Counted before anything is expanded, so that a huge range costs nothing.
    if sum(map(_size, terms)) > most:
        raise LimitExceeded("The host list names too many hosts", "max_hosts", most)
    return list(dict.fromkeys(name for term in terms for name in _names(term)))


def short_name(host: str) -> str:
    """Return a host's name in lower case and without its domain. An IPv4 address stays whole."""
    first = host.partition(".")[0]
    return (host if first.isdecimal() else first).lower()[:MAX_PROVIDER_NAME_LENGTH]


def is_similar(one: str, other: str) -> bool:
    """Return True if two names differ at most in case, or in how much of the domain they have."""
    shorter, longer = sorted((one.lower().rstrip("."), other.lower().rstrip(".")), key=len)
    return short_name(one) == short_name(other) and f"{longer}.".startswith(f"{shorter}.")


def in_natural_order(name: str) -> list[str | int]:
    """Return a key by which n2 sorts before n10."""
    return [int(each) if at % 2 else each for at, each in enumerate(re.split("([0-9]+)", name))]


def fold(names: list[str]) -> str:
    """Return a short host list for these names, which must be ones that `expand` could give."""
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet

    return str(NodeSet.fromlist(names, resolver=RESOLVER_NOGROUP))


def edited(text: str, added: Collection[str], removed: Collection[str]) -> str:
    """Return a stored host list with some names added and some removed, or raise Invalid."""
    if both := set(added).intersection(removed):
        raise Invalid(f"A host cannot be both added and removed: {listed(both)}.")
    old = set(expand_stored(text))
    new = old.union(added).difference(removed)
    if not new:
        raise Invalid("That would leave the host list empty.")
    return text if new == old else fold(_bracketed(sorted(new)))


def by_last_number(names: Iterable[str]) -> tuple[dict[tuple[str, str], list[str]], list[str]]:
    """Return the names' last numbers by the text around them, and the names that have none."""
    numbers, others = defaultdict(list), []
    for name in names:
        if match := _LAST_NUMBER.fullmatch(name):
            numbers[match[1], match[3]].append(match[2])
        else:
            others.append(name)
    return numbers, others


def _bracketed(names: Iterable[str]) -> list[str]:
    """Return one term for all names that differ only in their last number.

    NodeSet folds such terms far faster than it does single names.
    """
    numbers, others = by_last_number(names)
    return others + [f"{head}[{','.join(some)}]{tail}" for (head, tail), some in numbers.items()]


def _size(term: str) -> int:
    """Return how many names a term stands for, without expanding it."""
    if not _OUTSIDE_BRACKETS.fullmatch(_BRACKETS.sub("", term)):
        raise _malformed(term, "a name has only letters, digits and . : _ + -")
    return math.prod(
        sum(len(numbers) for numbers, _ in _ranges(term, items))
        for items in _BRACKETS.findall(term)
    )


def _ranges(term: str, items: str) -> Iterator[tuple[range, int]]:
    """Yield each range in a pair of brackets, with the number of digits that zeros pad it to."""
    for item in items.split(","):
        match = _RANGE.fullmatch(item.strip())
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise _malformed(term, f"'{item[:40]}' is not a number or a rising range such as 01-08")
        yield range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)), len(match[1])


def _names(term: str) -> list[str]:
    # Not NodeSet, which refuses Slurm's n[01-100] and cannot count a list without expanding it.
    parts = [
        [str(n).zfill(width) for numbers, width in _ranges(term, part) for n in numbers]
        if at % 2
        else [part]
        for at, part in enumerate(_BRACKETS.split(term))
    ]
    if sum(max(map(len, part)) for part in parts) > MAX_PROVIDER_NAME_LENGTH:
        raise _malformed(term, f"a name has at most {MAX_PROVIDER_NAME_LENGTH} characters")
    return list(map("".join, itertools.product(*parts)))


def _malformed(text: str, why: str) -> Invalid:
    return Invalid(f"'{text[:80]}' is not a host list such as compute-[01-08]: {why}.")
