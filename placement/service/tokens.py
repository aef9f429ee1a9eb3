"""Access tokens. Only a digest is stored, so a copy of the database lets nobody in."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from placement.db import timestamps
from placement.db.events import recording
from placement.db.sql.dialects import NOW
from placement.db.tables import tokens
from placement.model import clock
from placement.model.descriptions import hostlists
from placement.model.errors import Invalid, NotFound
from placement.model.events.records import Event, Kind, Subject
from placement.model.identity import Identity
from placement.model.names import MAX_NAME_LENGTH

SECRET = re.compile(r"[0-9a-f]{64}")
_ROLE = re.compile(r"[\w.:-]+")
_HAS_DIGEST = tokens.c.digest == sa.bindparam("digest")
_HOLDER = sa.select(tokens.c.name, tokens.c.roles, tokens.c.project_id, tokens.c.hosts).where(
    _HAS_DIGEST,
    tokens.c.revoked_at.is_(None),
    tokens.c.expires_at.is_(None) | (tokens.c.expires_at > NOW),
)


@dataclass(frozen=True, slots=True)
class Token:
    """All that is known of a token once its secret has been handed out."""

    id: int
    name: str
    roles: tuple[str, ...]
    project_id: str | None
    created_at: datetime
    revoked_at: datetime | None
    hosts: str | None
    expires_at: datetime | None


def create(
    connection: sa.Connection,
    roles: Iterable[str],
    name: str | None = None,
    project_id: str | None = None,
    hosts: str | None = None,
    expires_at: datetime | None = None,
) -> str:
    """Issue a token and return its secret. It is named after its roles unless given a name."""
    stored_roles = _join_roles(roles)
    if ("agent" in _split_roles(stored_roles)) != (hosts is not None):
        raise Invalid("The role agent needs --hosts, and no other role takes it.")
    if "tenant" in _split_roles(stored_roles.lower()) and project_id is None:
        raise Invalid("The role tenant needs --project.")
    if expires_at is not None and expires_at <= timestamps.now(connection):
        raise Invalid(f"--expires: {expires_at} UTC is in the past.")
    if hosts is not None:
        hostlists.expand(hosts)
    labels = {
        "roles": stored_roles,
        "name": stored_roles if name is None else name,
        "project_id": project_id,
    }
    for field, text in labels.items():
        if text is not None and not (0 < len(text) <= MAX_NAME_LENGTH and text.isprintable()):
            raise Invalid(f"A token's {field} must be 1 to {MAX_NAME_LENGTH} printable characters.")
    secret = secrets.token_hex(32)
    connection.execute(
        sa.insert(tokens),
        {
            "digest": _digest(secret),
            "created_at": timestamps.now(connection),
            "hosts": hosts,
            "expires_at": expires_at,
            **labels,
        },
    )
    row = connection.execute(
        sa.select(tokens).where(_HAS_DIGEST), {"digest": _digest(secret)}
    ).one()
    recording.record(connection, Event(Kind.TOKEN_CREATED, Subject(row.name), None, _state(row)))
    return secret


def identify(connection: sa.Connection, secret: str) -> Identity | None:
    """Return the holder of a token, or None if it is unknown, revoked or expired."""
    row = connection.execute(_HOLDER, {"digest": _digest(secret)}).first()
    if row is None:
        return None
    return Identity(row.name, _split_roles(row.roles), row.project_id, hosts=row.hosts)


def was_issued(connection: sa.Connection, secret: str) -> bool:
    """Return whether this database issued the token, even if it has since been revoked."""
    issued = sa.select(tokens.c.id).where(_HAS_DIGEST)
    return connection.scalar(issued, {"digest": _digest(secret)}) is not None


def list_all(connection: sa.Connection) -> list[Token]:
    return [
        Token(
            r.id,
            r.name,
            _split_roles(r.roles),
            r.project_id,
            r.created_at,
            r.revoked_at,
            r.hosts,
            r.expires_at,
        )
        for r in connection.execute(sa.select(tokens).order_by(tokens.c.id))
    ]


def revoke(connection: sa.Connection, token_id: int) -> None:
    """Revoke a token. Revoking it again keeps the time of the first revocation."""
    own = tokens.c.id == token_id
    locking = sa.select(tokens).where(own).with_for_update()
    if not 0 < token_id < 2**31 or not (row := connection.execute(locking).first()):
        raise NotFound(f"No token has the id {token_id}.")
    if row.revoked_at is None:
        connection.execute(sa.update(tokens).where(own), {"revoked_at": timestamps.now(connection)})
        recording.record(
            connection, Event(Kind.TOKEN_REVOKED, Subject(row.name), _state(row), None)
        )


def _state(row: Any) -> dict[str, Any]:
    """Return what an event says of a token, which is neither its secret nor its digest."""
    return {
        "id": row.id,
        "roles": list(_split_roles(row.roles)),
        "project_id": row.project_id,
        "hosts": row.hosts,
        "expires_at": row.expires_at and clock.iso(row.expires_at),
    }


def _digest(secret: str) -> str:
    # 256 random bits cannot be guessed, so a salt or a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def _join_roles(roles: Iterable[str]) -> str:
    distinct = sorted(set(roles))
    for role in distinct:
        if not _ROLE.fullmatch(role):
            raise Invalid(f"{role!r} is not the name of one role: use letters, digits and _.:-")
    return ",".join(distinct)


def _split_roles(stored: str) -> tuple[str, ...]:
    return tuple(stored.split(","))
