"""Who is asking."""

from dataclasses import dataclass
from typing import NamedTuple

from placement.model.errors import OutOfScope
from placement.model.names import MAX_NAME_LENGTH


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

    @property
    def caller(self) -> str:
        """The name under which the history records it."""
        return self.user_id[:MAX_NAME_LENGTH]

    def as_author(self, request_id: str) -> "Author":
        return Author(
            self.caller, self.project_id and self.project_id[:MAX_NAME_LENGTH], request_id
        )


class Author(NamedTuple):
    """Who has made a change, as the history and the events record it."""

    user_id: str
    project_id: str | None = None
    request_id: str | None = None


class Owner(NamedTuple):
    """Whose consumers a caller may see or change. None stands for any project, or any user."""

    project_id: str | None = None
    user_id: str | None = None

    def owns(self, project_id: str, user_id: str) -> bool:
        return self.project_id in (None, project_id) and self.user_id in (None, user_id)

    def require(self, project_id: str | None, user_id: str | None = None) -> None:
        """Raise OutOfScope if a request names another project or user."""
        for noun, own, named in zip(("project", "user"), self, (project_id, user_id), strict=True):
            if own is not None and named not in (None, own):
                raise OutOfScope(f"This token is for the {noun} {own}, and not for {named}.")

    def narrowed(self, project_id: str | None, user_id: str | None) -> "Owner":
        """Return the filters of a list for which a request gives these, or raise OutOfScope."""
        self.require(project_id, user_id)
        return Owner(
            self.project_id if project_id is None else project_id,
            self.user_id if user_id is None else user_id,
        )


ANYONE = Owner()
