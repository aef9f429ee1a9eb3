"""An explanation as clients see it, in an answer or in an error."""

import dataclasses
from typing import Any

from placement.model.requests.explanations import Explanation


def render(explanation: Explanation) -> dict[str, Any]:
    return {
        "fits": explanation.fits,
        "steps": [dataclasses.asdict(step) for step in explanation.steps],
        "blocked_by": explanation.blocked_by,
        "ever_fits": explanation.ever_fits,
        "near_misses": explanation.near_misses,
        **({"hint": explanation.hint} if explanation.hint else {}),
    }
