"""An event in a sentence, for the commands and the fleet page."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from placement.model.descriptions import hostlists
from placement.model.descriptions.pools import NO_POOL, aggregate_of
from placement.model.descriptions.topology import Topology
from placement.model.errors import listed
from placement.model.events.records import Kind, LoggedEvent
from placement.model.fleet.providers import Inventory

_Fields = Mapping[str, Any]
_MOST_CHARACTERS = 80  # of one value, such as a host list


def sentence(event: LoggedEvent) -> str:
    """Return what has happened and who did it, and after a colon, the details."""
    before, after = event.before or {}, event.after or {}
    what, details = _WORDS[event.kind]
    verb = "created" if event.before is None else "deleted" if event.after is None else "changed"
    if event.kind is Kind.RESERVATION_ENDED:
        verb = "was cancelled" if after["state"] == "cancelled" else "ended"
    what = what.format(name=event.subject.name, verb=verb)
    who = f" by {event.author.user_id}" if event.author and event.kind is not Kind.HOST_UP else ""
    said = "; ".join(details(before, after)).removesuffix(".")
    return f"{what}{who}{': ' * bool(said)}{said}."


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        value = ", ".join(map(_shown, value))
    text = "(none)" if value in (None, "") else str(value)
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}..."


def _is_cut(*values: Any) -> bool:
    return any(len(each) > _MOST_CHARACTERS for each in values)


def _changes(before: _Fields, after: _Fields, prefix: str = "") -> Iterator[str]:
    """Yield `key old -> new` for each field that differs, or the fields of the only side."""
    for key in {**before, **after}:
        old, new = before.get(key), after.get(key)
        if key == "hosts" and before and after and old != new and _is_cut(old, new):
            had, has = (set(hostlists.expand_stored(each)) for each in (str(old), str(new)))
            yield from [f"hosts {e}" for e in _signed(had, has)] or ["the same hosts, listed anew"]
        elif before and after and old != new:
            yield f"{prefix}{key} {_shown(old)} -> {_shown(new)}"
        elif not (before and after) and (only := new if after else old) not in (None, []):
            yield f"{prefix}{key} {_shown(only)}"


def _signed(old: set[str], new: set[str]) -> Iterator[str]:
    for sign, names in (("+", new - old), ("-", old - new)):
        if names:
            yield listed(sign + name for name in names)


def _traits(before: _Fields, after: _Fields) -> Iterator[str]:
    return _signed(set(before["traits"]), set(after["traits"]))


def _aggregates(before: _Fields, after: _Fields) -> Iterator[str]:
    def others(state: _Fields) -> set[str]:
        return set(state["aggregates"]) - {state["pool"] and aggregate_of(state["pool"])}

    yield from _changes({"pool": before["pool"]}, {"pool": after["pool"]})
    yield from _signed(others(before), others(after))


def _provider(before: _Fields, after: _Fields) -> Iterator[str]:
    def fields(state: _Fields) -> _Fields:
        cpus = state["cpus"] or {}
        return {
            "name": state["name"],
            "parent": state["parent"],
            "cores": " ".join(cpus.get("cores", ())),
            **{f"{key} CPUs": cpus.get(key, "") for key in ("reserved", "offline")},
        }

    return _changes(fields(before), fields(after))


def _place(before: _Fields, after: _Fields) -> Iterator[str]:
    if parent := (before or after)["parent"]:
        yield f"it {'was' if before else 'is'} beneath {parent}"
    if had := before.get("inventories"):
        yield "it had " + listed(f"{each['total']} {name}" for name, each in had.items())


def _inventories(before: _Fields, after: _Fields) -> Iterator[str]:
    for name in sorted({*before, *after}):
        old, new = before.get(name), after.get(name)
        if not (old and new):
            yield f"{name} {_shown(old and old['total'])} -> {_shown(new and new['total'])}"
        if new:
            old = old or dataclasses.asdict(Inventory(new["total"]))
            settings = [*_changes(old | {"capacity": 0}, new | {"capacity": 0}, f"{name} ")]
            # The capacity follows from the rest, unless the hardware has gone or come back.
            yield from settings or _changes(old, new if name in before else old, f"{name} ")


def _status(before: _Fields, after: _Fields) -> Iterator[str]:
    if before.get("enabled") != after.get("enabled"):
        yield "enabled" if after["enabled"] else "disabled"
    if before.get("missing") != after.get("missing"):
        yield "missing" if after["missing"] else "no longer missing"
    if before.get("state") != after.get("state"):
        yield after["state"]
    old, new = (each.get("reasons", []) for each in (before, after))
    yield from (f"reason: {each}" for each in new if each not in old)
    yield from (f"no longer: {each}" for each in old if each not in new)


def _pool(before: _Fields, after: _Fields) -> Iterator[str]:
    if before and after:
        return _changes(before, after)
    return _changes({}, {k: v for k, v in (before or after).items() if v != NO_POOL.settings[k]})


def _quota(before: _Fields, after: _Fields) -> Iterator[str]:
    for key, noun in (("limits", "limit"), ("borrow", "borrow")):
        old, new = before.get(key, {}), after.get(key, {})
        for name in sorted({*old, *new}):
            yield from _changes({noun: old.get(name)}, {noun: new.get(name)}, f"{name} ")


def _topology(before: _Fields, after: _Fields) -> Iterator[str]:
    old, new = (Topology.of_fields(each) if each else Topology() for each in (before, after))
    yield from _changes({"levels": list(old.levels)}, {"levels": list(new.levels)})
    had, has = ({each.name: each.hosts for each in own.domains} for own in (old, new))
    for what, names in (
        ("added", has.keys() - had.keys()),
        ("removed", had.keys() - has.keys()),
        ("with other hosts", {name for name in had.keys() & has.keys() if had[name] != has[name]}),
    ):
        if names:
            yield f"domains {what}: {listed(names)}"


def _reservation(before: _Fields, after: _Fields) -> Iterator[str]:
    def fields(state: _Fields) -> _Fields:
        hosts = listed(set(state["hosts"]))
        return {"end": state["end"], "copies": len(state["hosts"]), "on": hosts}

    yield f"project {after['project_id']}"
    if not before:
        yield f"start {after['start']}"
    if before and before["state"] == after["state"]:
        yield from _changes(fields(before), fields(after))
    else:
        yield from _changes({}, fields(after))
    if healed := after.get("healed"):
        yield f"copies healed {healed}"


def _claim(before: _Fields, after: _Fields) -> Iterator[str]:
    amounts = listed(f"{amount} {name}" for name, amount in before["resources"].items())
    yield f"project {before['project_id']}, {amounts} on {listed(before['hosts'])}"
    if after:
        yield f"it ends at {after['expires_at']}"
        yield after["notice"][:1].lower() + after["notice"][1:]


def _heartbeat(before: _Fields, after: _Fields) -> Iterator[str]:
    if after["state"] == "down":
        yield f"its heartbeat ran out at {after['since']}"
    elif before["state"] == "down":
        yield f"it was down since {before['since']}"
    else:
        yield "this is its first heartbeat"


_WORDS: dict[Kind, tuple[str, Callable[[_Fields, _Fields], Iterator[str]]]] = {
    Kind.PROVIDER_CREATED: ("Provider {name} was created", _place),
    Kind.PROVIDER_CHANGED: ("Provider {name} was changed", _provider),
    Kind.PROVIDER_DELETED: ("Provider {name} was deleted", _place),
    Kind.INVENTORY_CHANGED: ("The inventory of {name} was changed", _inventories),
    Kind.TRAITS_CHANGED: ("The traits of {name} were changed", _traits),
    Kind.AGGREGATES_CHANGED: ("The aggregates of {name} were changed", _aggregates),
    Kind.STATUS_CHANGED: ("The status of {name} was changed", _status),
    Kind.POOL_CHANGED: ("Pool {name} was {verb}", _pool),
    Kind.QUOTA_CHANGED: ("The quota of {name} was {verb}", _quota),
    Kind.TOPOLOGY_CHANGED: ("The topology was {verb}", _topology),
    Kind.MAINTENANCE_CHANGED: ("Maintenance {name} was {verb}", _changes),
    Kind.TOKEN_CREATED: ("Token {name} was created", _changes),
    Kind.TOKEN_REVOKED: ("Token {name} was revoked", _changes),
    Kind.HOST_DOWN: ("{name} is down", _heartbeat),
    Kind.HOST_UP: ("{name} is up", _heartbeat),
    Kind.RESERVATION_CHANGED: ("Reservation {name} was {verb}", _reservation),
    Kind.RESERVATION_STARTED: ("Reservation {name} started", _reservation),
    Kind.RESERVATION_ENDED: ("Reservation {name} {verb}", _reservation),
    Kind.CONSUMER_NOTICE: ("Consumer {name} was given notice", _claim),
    Kind.CONSUMER_EXPIRED: ("The lease of consumer {name} ran out", _claim),
}
