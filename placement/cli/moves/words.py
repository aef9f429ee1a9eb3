"""Plans and moves in words."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from placement.model.plans import MOST_MOVES, StoppedBy

if TYPE_CHECKING:
    from placement.client import shapes


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def who(move: Mapping[str, Any]) -> str:
    return f"{move['consumer']} ({move['name']})" if move["name"] else str(move["consumer"])


def moving(move: Mapping[str, Any], to: "shapes.Host") -> str:
    return f"Moving {who(move)} from {move['from']['name']} to {to['name']}."


def released(move: Mapping[str, Any]) -> str:
    return f"{who(move)} was released meanwhile, and holds neither place."


def whereabouts(consumer: "shapes.Consumer") -> str:
    hosts = ", ".join(each["name"] for each in consumer["hosts"]) or "no host"
    new = consumer["moving_to"]
    moving = f", and moving to {new['host']['name']}" if new else ""
    return f"The records have it on {hosts}{moving}."


def ending(consumer: str, option: str) -> str:
    """Return the command that ends a move, with `finish` or `cancel`."""
    return f"`placement consumer move {consumer} --{option}`"


def how_to_end(consumer: str) -> str:
    return f"Once it has moved, run {ending(consumer, 'finish')}. If it stays, give --cancel."


def room(plan: "shapes.Plan", copies: int | None) -> Iterator[str]:
    """Yield what a plan gains. `copies` is None if as many as possible are wanted."""
    least = "" if plan["how_many_exact"] else "at least "
    before, after = plan["how_many_before"], least + counted(plan["how_many"], "place")
    if plan["moves"]:
        yield f"The request has {after} after {_moves(plan)}, and {before:,} before."
    else:
        yield f"The request has {after}{' without any move' * plan['achieved']}."
    if plan["achieved"]:
        return
    if not plan["stopped_by"]:
        yield f"No way was found to make room for {f'{copies:,}' if copies else 'more'}."
    elif copies:
        yield f"That is short of the {copies:,} wanted."


def drain(plan: "shapes.Plan") -> Iterator[str]:
    """Yield whether a plan empties its hosts, and who stays there and why."""
    after = f" after {_moves(plan)}" if plan["moves"] else ""
    if plan["achieved"]:
        yield f"The hosts are empty{after or ' already'}."
        return
    yield f"The hosts still have {counted(len(plan['stuck']), 'consumer')}{after}:"
    for each in plan["stuck"]:
        yield f"  {who(each)} on {each['host']['name']}: {each['reason']}"


def limit(stopped_by: str, max_moves: int) -> str:
    """Return what has stopped a plan, and what to do about it."""
    if stopped_by != StoppedBy.MAX_MOVES:
        return "The search used up its budget. Ask for less at a time, or plan again after moving."
    advice = "Raise it, or plan" if max_moves < MOST_MOVES else "Plan"
    return f"The plan stopped at --max-moves {max_moves}. {advice} again after moving."


def _moves(plan: "shapes.Plan") -> str:
    return counted(len(plan["moves"]), "move")
