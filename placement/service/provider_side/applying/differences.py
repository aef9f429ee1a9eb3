"""How a provider differs from its description."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Set
from typing import Any

from placement.model.descriptions.applying import Contents, Cpus, ProviderSpec
from placement.model.fleet.cpus import format_cpu_list
from placement.model.fleet.providers import Inventory
from placement.model.fleet.states import Switch

_PARTS = ("traits", "inventories", "cpus", "aggregates", "status")
_CPUS_FIRST = ("traits", "cpus", "inventories", "aggregates", "status")


def parts_to_write(old: Contents, wanted: ProviderSpec) -> list[str]:
    """Return the names of the parts that differ, in the order in which to write them.

    That order never leaves more PCPU than CPU ids, if the end state does not.
    """
    had, new = old.cpus or Cpus(), wanted.contents
    gains = had.cores and new.cpus and (not new.cpus.cores or new.cpus.claimable > had.claimable)
    return [part for part in (_CPUS_FIRST if gains else _PARTS) if _differs(part, old, new)]


@functools.lru_cache(maxsize=256)
def describe(old: Contents, new: Contents) -> tuple[str, ...]:
    """Return a line of text for each change from `old` to `new`."""
    return tuple(
        line
        for part in _PARTS
        if _differs(part, old, new)
        for line in _DESCRIBERS[part](getattr(old, part), getattr(new, part))
    )


def change_line(what: str, old: object, new: object) -> str:
    return f"{what}: {_format(old)} -> {_format(new)}"


def change_lines(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Return a `key: old -> new` line for each key of `new` whose value has changed."""
    return (
        change_line(prefix + key, old.get(key), new[key]) for key in new if old.get(key) != new[key]
    )


def _differs(part: str, old: Contents, new: Contents) -> bool:
    return getattr(new, part) not in (None, getattr(old, part))


def _format(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return _format(", ".join(value))
    return "(none)" if value in (None, "") else str(value)


def _labels(what: str, old: Set[str], new: Set[str]) -> Iterator[str]:
    signed = [f"+{name}" for name in sorted(new - old)] + [f"-{name}" for name in sorted(old - new)]
    yield f"{what}: {' '.join(signed)}"


def _inventories(old: Set[tuple[str, Inventory]], new: Set[tuple[str, Inventory]]) -> Iterator[str]:
    before, after = dict(old), dict(new)
    for name in sorted({name for name, _ in old ^ new}):
        if name not in after:
            yield change_line(name, before[name].total, None)
            continue
        if name not in before:
            yield change_line(name, None, after[name].total)
        start = before.get(name, Inventory(after[name].total))
        yield from change_lines(
            dataclasses.asdict(start), dataclasses.asdict(after[name]), f"{name} "
        )


def _cpus(old: Cpus, new: Cpus) -> Iterator[str]:
    def fields(cpus: Cpus) -> dict[str, str]:
        cores = " ".join(map(format_cpu_list, cpus.cores))
        reserved, offline = format_cpu_list(cpus.reserved), format_cpu_list(cpus.missing)
        caches = " ".join(map(format_cpu_list, cpus.caches))
        return {
            "cores": cores,
            "reserved CPUs": reserved,
            "offline CPUs": offline,
            "L3 caches": caches,
        }

    return change_lines(fields(old), fields(new))


def _status(old: Switch, new: Switch) -> Iterator[str]:
    def fields(switch: Switch) -> dict[str, object]:
        reasons = switch.reasons if switch.reasons[1:] else filter(None, switch.reasons)
        return {"enabled": switch.enabled, "reason": "; ".join(map(_format, reasons))}

    return change_lines(fields(old), fields(new))


_DESCRIBERS: dict[str, Any] = {
    "traits": functools.partial(_labels, "traits"),
    "inventories": _inventories,
    "cpus": _cpus,
    "aggregates": functools.partial(_labels, "aggregates"),
    "status": _status,
}
