"""Why a request does not fit, as lines for a terminal."""

from typing import TYPE_CHECKING

from placement.cli.terminal import one_line

if TYPE_CHECKING:
    from placement.client.shapes import Explanation


def lines(explanation: "Explanation") -> list[str]:
    found = ["Hosts left after each constraint:"]
    found += [f"{s['hosts_left']:>7}  {one_line(s['constraint'])}" for s in explanation["steps"]]
    found += [one_line(miss) for miss in explanation["near_misses"]]
    if not explanation["fits"]:
        ever = explanation["ever_fits"]
        found.append(f"It would {'fit' if ever else 'not fit even'} if nothing were allocated.")
    return found
