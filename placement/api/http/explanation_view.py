"""An explanation as clients see it, in an answer or in an error."""

from typing import Any

from placement.model.requests.explanations import Explanation, Step


def render(explanation: Explanation) -> dict[str, Any]:
    return {
        "fits": explanation.fits,
        "steps": [*map(_step, explanation.steps)],
        "blocked_by": explanation.blocked_by,
        "ever_fits": explanation.ever_fits,
        "near_misses": explanation.near_misses,
        **({"hint": explanation.hint} if explanation.hint else {}),
    }


def _step(step: Step) -> dict[str, Any]:
    shown = {"constraint": step.constraint, "hosts_left": step.hosts_left}
    return shown if step.is_exact else shown | {"lower_bound": True}
