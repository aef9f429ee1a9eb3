"""The rules that keep a trait a capability and not a state: on its name, and when it may change."""

from collections import Counter
from collections.abc import Iterable, Set
from fnmatch import fnmatchcase

import sqlalchemy as sa

from placement.db.sql.dialects import NOW_MS
from placement.db.tables import events
from placement.model.errors import NotACapability, TraitFlapping, TraitsInUse, listed
from placement.model.fleet.providers import Provider
from placement.model.names import COMPUTE_STATUS_DISABLED, CUSTOM_PREFIX
from placement.model.settings import TraitSettings
from placement.service.reads import trait_history
from placement.service.reads.providers import inventories_of

IN_THE_LAST_HOUR = events.c.happened_at > NOW_MS - 3_600_000
_USE_STATUS = (
    "A trait says what a provider can do, not what is happening to it. For that, use "
    "PUT /resource_providers/{uuid}/status or POST /resource_providers/{uuid}/heartbeat; "
    "to know whether it is busy, read its usages."
)


def state_pattern_of(name: str, settings: TraitSettings) -> str | None:
    """Return the pattern for states that a custom trait's name matches, unless it is exempt."""
    if not name.startswith(CUSTOM_PREFIX) or _is_exempt(name, settings):
        return None
    return _first_match(name, settings.state_patterns)


def require_capability_name(name: str, settings: TraitSettings) -> None:
    """Raise NotACapability if the name matches a pattern for states, and is not exempt."""
    if pattern := state_pattern_of(name, settings):
        raise NotACapability(
            f"{name} names a state: it matches {pattern} in [traits] state_patterns. {_USE_STATUS}"
        )


def require_allowed(
    connection: sa.Connection,
    provider: Provider,
    added: Set[str],
    removed: Set[str],
    settings: TraitSettings,
) -> None:
    """Raise an error unless the settings allow this change of the provider's traits now.

    The provider's tree must be locked, which orders this against every claim.
    """
    if COMPUTE_STATUS_DISABLED in added and not settings.allow_compute_status_disabled:
        raise NotACapability(
            f"{COMPUTE_STATUS_DISABLED} is refused by [traits] allow_compute_status_disabled. "
            + _USE_STATUS
        )
    # Nova must be able to disable a host whatever runs there.
    if (added | removed) - {COMPUTE_STATUS_DISABLED}:
        _require_idle(connection, provider, settings)
    custom = {name for name in added if name.startswith(CUSTOM_PREFIX)}
    limited = {name for name in custom if not _is_exempt(name, settings)}
    if limited and settings.max_flips_per_hour > 0:
        _require_not_flapping(connection, provider, limited, settings.max_flips_per_hour)


def _first_match(name: str, patterns: Iterable[str]) -> str | None:
    return next((pattern for pattern in patterns if fnmatchcase(name, pattern)), None)


def _is_exempt(name: str, settings: TraitSettings) -> bool:
    return _first_match(name, settings.exempt_patterns) is not None


def _require_idle(connection: sa.Connection, provider: Provider, settings: TraitSettings) -> None:
    """Raise TraitsInUse if a class that freezes the provider's traits is allocated on it."""
    used = inventories_of(connection, provider.uuid).used
    if held := [name for name in settings.frozen_while_allocated if used.get(name)]:
        raise TraitsInUse(
            f"The traits of provider {provider.uuid} cannot change while its {listed(held)} is "
            "allocated ([traits] frozen_while_allocated). Program a slot before it is claimed, "
            "or after it is released."
        )


def _require_not_flapping(
    connection: sa.Connection, provider: Provider, added: Set[str], most: int
) -> None:
    """Raise TraitFlapping if an added trait has come or gone `most` times in the last hour."""
    recent = connection.execute(trait_history.newest_first(provider.id).where(IN_THE_LAST_HOUR))
    changes = map(trait_history.change_of, recent)
    flips = Counter(name for change in changes for name in (*change.added, *change.removed))
    if flapping := [name for name in added if flips[name] >= most]:
        raise TraitFlapping(
            f"{listed(flapping)} has come or gone {most} times within an hour on provider "
            f"{provider.uuid}, the limit set by [traits] max_flips_per_hour. {_USE_STATUS}"
        )
