"""Lists, classes, traits and amounts as people type them, put into the form that the API takes."""

import argparse
import re
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any

from placement.model.errors import Invalid
from placement.model.fleet.cpus import PCPU
from placement.model.names import SYMBOL

_BYTES = {prefix: 1024**power for power, prefix in enumerate("KMGTP", 1)}
_UNIT_OF_CLASS = {"MEMORY_MB": "M", "NUMA_MEMORY_MB": "M", "DISK_GB": "G"}
_QUANTITY = r"(?P<number>[0-9]{1,16}(?:\.[0-9]{1,16})?)\s*(?:(?P<unit>[KMGTP])I?B?)?"
_AMOUNT = re.compile(rf"\s*{_QUANTITY}\s*")
_RESOURCE = re.compile(rf"\s*(?P<name>\w+)\s*[=:](?P<amount>{_AMOUNT.pattern})")
_LIST_OPTIONS = {
    *("--resources", "--unsplit", "--required", "--forbidden", "--preferred", "--root-required"),
    *("--host", "--hosts", "--add-hosts", "--remove-hosts", "--provider", "--consumer"),
    *("--member-of", "--same-aggregate", "--reserved-cpus", "--reserved-memory"),
    *("--levels", "--same-parent", "--fixed", "--fixed-project", "--fixed-type"),
}


def items(text: str) -> list[str]:
    """Return the items of a list, which commas or spaces separate."""
    return text.replace(",", " ").split()


def phrases(text: str) -> list[str]:
    """Return the items of a list that only commas separate. It is an option's type."""
    if not (found := [each.strip() for each in text.split(",") if each.strip()]):
        raise argparse.ArgumentTypeError("it is empty")
    return found


class Items(argparse.Action):
    """Collects the items of one or more words, each of which may be a list."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        words = [values] if isinstance(values, str) else values
        found = items(",".join(words))
        if words and not found:  # to some commands, no items would mean all
            raise argparse.ArgumentError(self, "it is empty")
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or ()), *found])


def rejoined(words: Sequence[str]) -> list[str]:
    """Return a command line with each list that the shell split after a comma as one word."""
    joined: list[str] = []
    for at, word in enumerate(words):
        if word == "--":
            return [*joined, *words[at:]]
        if not word.startswith("-") and _ends_in_open_list(joined):
            joined[-1] += word
        else:
            joined.append(word)
    return joined


def _ends_in_open_list(words: list[str]) -> bool:
    """Return True if the last word ends in a comma, and is not an option's free text."""
    if not words or not words[-1].endswith(","):
        return False
    options = [word.partition("=")[0] for word in words[-2:] if word.startswith("--")]
    return not options or options[-1] in _LIST_OPTIONS


def symbol(text: str) -> str:
    """Return the name of a class, a trait or a consumer type."""
    return text.strip().upper()


def consumer_type(text: str) -> str:
    """Return a type in upper case. The API's two words in lower case are not types."""
    return text if text in ("all", "unknown") else symbol(text)


def traits(text: str) -> str:
    """Return a condition on traits, such as `A,!B` or `in:A,B`."""
    condition = ",".join(items(re.sub(r"(!|IN:)\s+", r"\1", symbol(text))))
    return re.sub("^IN:", "in:", condition)


def count(text: str) -> int:
    """Return a whole number above 0. It is an option's type."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def count_up_to(most: int) -> Callable[[str], int]:
    """Return an option's type for a whole number from 1 to `most`."""

    def bounded(text: str) -> int:
        if (number := count(text)) > most:
            raise argparse.ArgumentTypeError(f"{text!r} is more than {most}")
        return number

    return bounded


def quantity(text: str) -> str:
    """Return the text if it is a number, with or without a unit. It is an option's type."""
    if not _AMOUNT.fullmatch(text.upper()):
        raise argparse.ArgumentTypeError(f"{text!r} is not an amount such as 8, or a size as in 8G")
    return text


def amount(resource_class: str, text: str) -> int:
    """Return a `quantity` in the class's own unit, or raise Invalid. G and Gi both mean 2**30."""
    ((number, unit),) = _AMOUNT.findall(text.upper())
    value, typed = Fraction(number), f"{resource_class}={text.strip()}"
    own_unit = _UNIT_OF_CLASS.get(resource_class)
    if unit:
        if not own_unit:
            raise Invalid(f"{typed!r} has a unit, which only {', '.join(_UNIT_OF_CLASS)} take")
        value *= Fraction(_BYTES[unit], _BYTES[own_unit])
    if value.denominator != 1:
        raise Invalid(f"{typed!r} is not a whole number" + f" of {own_unit}iB" * bool(own_unit))
    return int(value)


def resources(text: str, least: int = 1) -> list[tuple[str, int]]:
    """Return the pairs of class and amount in `PCPU=2,MEMORY_MB=4G`. It is an option's type."""
    found, bound = [], "above 0" if least else "of 0 or more"
    for item in _resource_items(text):
        try:
            pair = _resource(item)
        except Invalid as error:
            raise argparse.ArgumentTypeError(str(error)) from None
        if not pair or pair[1] < least:
            raise argparse.ArgumentTypeError(
                f"{item!r} is not a class and a whole amount {bound}, such as PCPU=2"
            )
        found.append(pair)
    return found


def add_resource_option(add: Callable[..., object], meaning: str) -> None:
    """Add `--resource`, which the agent and the extender share."""
    add(
        "--resource",
        type=_extended_resource,
        action="append",
        default=[],
        metavar="NAME=CLASS",
        help=f"{meaning}; may be repeated",
    )


def classes_by_resource(arguments: argparse.Namespace) -> dict[str, str]:
    """Return the class of each name that `--resource` gives."""
    if len(classes := dict(arguments.resource)) < len(set(arguments.resource)):
        raise Invalid("--resource gives one name two classes.")
    return classes


def _extended_resource(text: str) -> tuple[str, str]:
    """Return the Kubernetes name and the class in `nvidia.com/gpu=PGPU`. It is an option's type."""
    name, _, typed_class = text.partition("=")
    resource_class = symbol(typed_class)
    if "/" not in name or not SYMBOL.fullmatch(resource_class) or resource_class == PCPU:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not an extended resource and a class, such as nvidia.com/gpu=PGPU"
        )
    return name.strip(), resource_class


def query_resources(text: str) -> str:
    """Return the `resources` of a query. A malformed item is left for the service to refuse."""
    pairs = ((item, _resource(item)) for item in _resource_items(text))
    return ",".join(f"{pair[0]}:{pair[1]}" if pair else item for item, pair in pairs)


def amounts_of(pairs: Iterable[tuple[str, int]], subject: str) -> dict[str, int]:
    """Return the pairs of class and amount as a dict, or raise Invalid if a class comes twice."""
    amounts: dict[str, int] = {}
    for name, each in pairs:
        if name in amounts:
            raise Invalid(f"{subject} names {name} twice.")
        amounts[name] = each
    return amounts


def _resource_items(text: str) -> list[str]:
    return text.strip().removesuffix(",").split(",")


def _resource(item: str) -> tuple[str, int] | None:
    match = _RESOURCE.fullmatch(item.upper())
    return (match["name"], amount(match["name"], match["amount"])) if match else None
