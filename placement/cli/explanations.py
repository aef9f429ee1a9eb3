"""Why a request does not fit, as lines for a terminal."""

from collections.abc import Mapping
from typing import Any

from placement.cli.terminal import one_line


def lines(explanation: Mapping[str, Any]) -> list[str]:
    found = ["Hosts left after each constraint:"] if explanation["steps"] else []
    for step in explanation["steps"]:
        note = " (or more)" if step.get("lower_bound") else ""
        found.append(f"{step['hosts_left']:>7}  {one_line(step['constraint'])}{note}")
    found += [one_line(miss) for miss in explanation["near_misses"]]
    if not explanation["fits"] and (ever := explanation["ever_fits"]) is not None:
        found.append(
            "It would fit if nothing were allocated, and all were enabled and up."
            if ever
            else "It would not fit even if nothing were allocated."
        )
    if words := hint(explanation):
        found.append(words)
    return found


def hint(explanation: Mapping[str, Any]) -> str:
    """Return how else the request could be served, with the option for the field, or ""."""
    return one_line(explanation.get("hint") or "").replace("`preempt`", "--preempt")
