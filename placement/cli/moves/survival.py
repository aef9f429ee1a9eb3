"""Whether the fleet survives the loss of any one domain of a level, by a plan to empty each."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from placement.cli import suggestions
from placement.cli.bases import Row
from placement.model.errors import Invalid, NotFound, listed
from placement.model.plans import StoppedBy

if TYPE_CHECKING:
    from placement.client import Client, shapes

COLUMNS = ("domain", "hosts", "survives", "moves", "stuck", "reason")
YES, NO, UNKNOWN = "yes", "no", "unknown"


def domains_of(client: "Client", level: str, within: str | None) -> list["shapes.DomainUsage"]:
    """Return the domains of a level that have hosts, in the whole fleet or `within` one domain."""
    usage = client.topology_usage(within)
    if not (levels := usage["levels"]):
        raise Invalid("--each needs a topology. `placement topology set FILE` gives the fleet one.")
    if level not in levels:
        hint = suggestions.did_you_mean([level], levels)
        raise NotFound(f"--each: {level} is not one of the levels {', '.join(levels)}.{hint}")
    if found := [each for each in usage["domains"] if each["level"] == level and each["hosts"]]:
        return found
    raise NotFound(f"--each: {within or 'the fleet'} has no {level} with hosts.")


def judge(client: "Client", domain: "shapes.DomainUsage", request: "shapes.PlanRequest") -> Row:
    """Return a domain's row. Its `reason` is what stopped the plan, or why a consumer stays."""
    plan = client.plan({**request, "empty": {"domain": domain["domain"]}})
    stuck = sorted(plan["stuck"], key=lambda each: not each["certain"])
    if plan["achieved"]:
        survives, reason = YES, None
    elif plan["stopped_by"] and not stuck[0]["certain"]:
        cause = "--max-moves" if plan["stopped_by"] == StoppedBy.MAX_MOVES else "its budget"
        survives, reason = UNKNOWN, f"The plan was stopped by {cause}."
    else:
        survives, reason = NO, f"{stuck[0]['name'] or stuck[0]['consumer']}: {stuck[0]['reason']}"
    counts = {"moves": len(plan["moves"]), "stuck": len(stuck)}
    return {**domain, **counts, "survives": survives, "reason": reason}


def verdict(rows: Sequence[Row], level: str, within: str | None) -> tuple[str, str]:
    """Return the answer for all the domains together, and a sentence that gives it."""
    lost, unknown = (
        listed(row["domain"] for row in rows if row["survives"] == each) for each in (NO, UNKNOWN)
    )
    loss = f"the loss of any one {level}" + (f" of {within}" if within else "")
    if lost:
        doubt = f" For {unknown} it is unknown." if unknown else ""
        return (
            NO,
            f"The fleet does not survive the loss of {'any of ' * (', ' in lost)}{lost}.{doubt}",
        )
    if unknown:
        cause = f"since planning was stopped for {unknown}"
        return UNKNOWN, f"It is unknown whether the fleet survives {loss}, {cause}."
    return YES, f"The fleet survives {loss}."
