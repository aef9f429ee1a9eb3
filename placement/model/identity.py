"""Who is asking."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Identity:
    user_id: str
    roles: tuple[str, ...]
    project_id: str | None = None
    domain_id: str | None = None
    system_scope: str | None = None
    hosts: str | None = None  # the host list that an agent's token is bound to
    issuer: str = "placement"  # or "keystone": whose token it is, and so whose names the roles are
    # Keystone's, for an operator's own policy rules.
    user_domain_id: str | None = None
    project_domain_id: str | None = None
    is_admin_project: bool = True
    service_roles: tuple[str, ...] = ()
