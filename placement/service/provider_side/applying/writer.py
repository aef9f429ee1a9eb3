"""Writing one part of one provider, through the function that its own route calls."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import sqlalchemy as sa

from placement.model.descriptions.applying import Action, Change, ProviderSpec, error_context
from placement.model.names import CUSTOM_SYMBOL
from placement.model.settings import TraitSettings
from placement.service.provider_side import (
    aggregates,
    cpus,
    custom_names,
    generations,
    inventories,
    states,
    traits,
)
from placement.service.reads.catalog import CLASSES, TRAITS, Catalog


@dataclass
class Writer:
    """Writes parts of providers, and lists in `new_names` the custom names that it creates."""

    connection: sa.Connection
    settings: TraitSettings
    new_names: list[Change] = field(default_factory=list)
    _known: set[tuple[str, str]] = field(default_factory=set)

    def write(self, part: str, uuid: str, provider: ProviderSpec) -> None:
        connection, wanted = self.connection, getattr(provider.contents, part)
        with error_context(f"{provider.place}.{part}", provider.name):
            match part:
                case "traits":
                    self.define(TRAITS, wanted)
                    traits.replace(connection, uuid, wanted, None, self.settings)
                case "inventories":
                    self.define(CLASSES, dict(wanted))
                    inventories.replace(connection, uuid, dict(wanted), None)
                case "cpus":
                    cpus.replace(connection, uuid, wanted.cores, wanted.reserved, None)
                case "aggregates":
                    generation = generations.lock(connection, uuid).generation
                    aggregates.replace(connection, uuid, sorted(wanted), generation)
                case "status":
                    states.change_switch(connection, uuid, lambda _: wanted)

    def define(self, kind: Catalog, names: Iterable[str]) -> None:
        """Create those of the custom names that do not exist yet."""
        for name in sorted(names):
            if CUSTOM_SYMBOL.fullmatch(name) and (kind.noun, name) not in self._known:
                self._known.add((kind.noun, name))
                if kind is TRAITS:
                    _, is_new = traits.ensure(self.connection, name, self.settings)
                else:
                    _, is_new = custom_names.ensure(self.connection, kind, name)
                if is_new:
                    self.new_names.append(Change(Action.CREATE, kind.noun, name))
