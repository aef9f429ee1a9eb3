"""A consumer's new size: its present groups, with what the options change."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from placement.cli import schedule_options
from placement.cli.commands.queries import totals_of
from placement.model.errors import Invalid, listed

if TYPE_CHECKING:
    from placement.client import shapes

# The lists of a group that name its classes, and the fewest with which each means anything.
_OF_CLASSES = {"unsplit": 1, "same_parent": 2}


def changed(
    consumer: "shapes.Consumer", parts: list[tuple[str, Any]], warn: Callable[[object], None]
) -> dict[str, Any]:
    """Return the consumer's groups with the options of `schedule_options.add_groups` applied.

    What they do not mention is kept. An amount of 0 drops its class, and with the last the group.
    """
    groups = _present(consumer)
    if len(groups) > 1 and parts[0][0] != "group":
        raise Invalid(f"The consumer has several groups. Give --group first: {listed(groups)}.")
    for name, given in schedule_options.groups_of(parts, next(iter(groups))).items():
        old = groups.get(name, {"resources": {}})
        if not (given["resources"] or old["resources"]):
            raise Invalid(f"The consumer has no group {name}, and a new one needs --resources.")
        dropped = {each for each, amount in given["resources"].items() if not amount}
        if unheld := dropped - old["resources"].keys():
            warn(f"Group {name} has no {listed(unheld)} to drop.")
        elif name not in groups:
            warn(f"Group {name} is new, beside {listed(groups)}.")
        merged = old | given | {"resources": old["resources"] | given["resources"]}
        groups[name] = _without(merged, dropped)
    if not (kept := {name: group for name, group in groups.items() if group["resources"]}):
        raise Invalid("Nothing would be left. `placement consumer release` gives back all.")
    return kept


def hint(groups: dict[str, Any], why: "shapes.Explanation") -> str:
    """Return a sentence to add if traits may be why a size never fits, as after dropping a GPU."""
    traits = {trait for group in groups.values() for trait in group.get("required", ())}
    if not traits or why["ever_fits"] is not False:
        return ""
    return f" It requires {listed(traits)}, which --required '' drops."


def _present(consumer: "shapes.Consumer") -> dict[str, Any]:
    """Return the groups of its request, or one of all that it holds if they do not match."""
    held = totals_of(consumer["allocations"])
    groups = consumer["request"].get("groups", {}) if consumer["request"] else {}
    if totals_of(groups) == held:
        return dict(groups)
    return {schedule_options.FIRST_GROUP: {"resources": held}}


def _without(group: dict[str, Any], classes: set[str]) -> dict[str, Any]:
    """Return a group without some classes, and without lists that are empty."""
    amounts = {name: each for name, each in group["resources"].items() if name not in classes}
    lists = {key: value for key, value in group.items() if key != "resources"}
    for key, fewest in _OF_CLASSES.items():
        if classes.intersection(named := lists.get(key, ())):
            left = [each for each in named if each not in classes]
            lists[key] = left if len(left) >= fewest else []
    return {"resources": amounts, **{key: value for key, value in lists.items() if value}}
