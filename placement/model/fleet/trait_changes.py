"""The history of a provider's traits: what changed, when, and who changed it."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True)
class Author:
    user_id: str
    project_id: str | None
    request_id: str


@dataclass(frozen=True, slots=True)
class TraitChange:
    generation: int  # the provider's, after the change
    changed_at: datetime
    author: Author
    added: list[str]
    removed: list[str]
