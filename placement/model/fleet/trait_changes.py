"""The history of a provider's traits: what changed, when, and who changed it."""

from dataclasses import dataclass
from datetime import datetime

from placement.model.identity import Author


@dataclass(frozen=True, slots=True)
class TraitChange:
    generation: int  # the provider's, after the change
    changed_at: datetime
    author: Author | None
    added: list[str]
    removed: list[str]
