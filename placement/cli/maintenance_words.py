"""Maintenance windows as text for a terminal, with their times in the local zone."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from placement.cli import times
from placement.model.errors import listed
from placement.model.fleet.states import Stage

if TYPE_CHECKING:
    from placement.client import shapes

_MOST_LINES = 20


def window(maintenance: Mapping[str, Any]) -> str:
    """Return words such as "maintenance fans from … until …: new fans"."""
    reason = f": {maintenance['reason']}" if maintenance["reason"] else ""
    return f"maintenance {maintenance['name']} {_span(maintenance)}{reason}"


def impact(found: "shapes.MaintenanceImpact") -> Iterator[str]:
    """Yield the lines that describe a window and say whom it affects."""
    yield f"Maintenance {found['name']} ({found['state']}) {_span(found)}"
    if found["reason"]:
        yield f"Reason: {found['reason']}"
    if found["domain"]:
        yield f"Domain: {found['domain']}"
    yield f"Hosts: {found['hosts']} ({found['host_count']})"
    if found["unknown_hosts"]:
        yield f"Not in the fleet: {listed(found['unknown_hosts'])}"
    if found["state"] == Stage.ENDED:
        return
    count, first = found["consumer_count"], found["ending_first_count"]
    ending = f", of which {first} will have ended by its start" if first else ""
    yield f"Consumers on these hosts: {count or 'none'}{ending}"
    yield from _cut([*map(_consumer, found["consumers"])], count)
    yield f"Reservations at risk: {found['reservation_count'] or 'none'}"
    yield from _cut([*map(_reservation, found["reservations"])], found["reservation_count"])


def _span(timed: Mapping[str, Any]) -> str:
    end = f"until {times.shown(timed['end'])}" if timed["end"] else "until it is deleted"
    return f"from {times.shown(timed['start'])} {end}"


def _consumer(each: "shapes.AffectedConsumer") -> str:
    name = f" ({each['name']})" if each["name"] else ""
    end = f"ends {times.shown(each['firm_end'])}" if each["firm_end"] else "no firm end"
    end += ", in time" if each["ends_first"] else ""
    return f"{each['uuid']}{name} of {_owner(each)} on {each['host']}, {end}"


def _reservation(each: "shapes.AffectedReservation") -> str:
    copies = "1 copy" if each["copies"] == 1 else f"{each['copies']} copies"
    return f"{each['uuid']} of {_owner(each)}, {copies} {_span(each)}"


def _owner(each: Mapping[str, Any]) -> str:
    return f"{each['project_id']}/{each['user_id']}"


def _cut(lines: list[str], count: int) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:_MOST_LINES])
    if count > _MOST_LINES:
        yield f"  and {count - _MOST_LINES} more"
