"""Who is asking."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Identity:
    user_id: str
    roles: tuple[str, ...]
    project_id: str | None = None
    domain_id: str | None = None
    system_scope: str | None = None
