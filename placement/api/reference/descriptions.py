"""What an area's file says of its routes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from placement.api import versions
from placement.api.http.endpoints import Handler, Json
from placement.api.reference.terms import TERMS
from placement.api.versions import Microversion
from placement.model.errors import Conflict, StaleProvider

FEW_IDS: dict[type[Exception], str] = {Conflict: "There would be more `PCPU` than CPU ids."}
STALE: dict[type[Exception], str] = {
    StaleProvider: "`resource_provider_generation` is not the current one."
}


@dataclass(frozen=True)
class Answer:
    status: int
    description: str
    body: Json | None = None
    since: Microversion = versions.FIRST
    until: Microversion | None = None
    location: bool = False  # it has a Location header
    dated: bool = False  # it has the cache headers, as a JSON body does without saying so


@dataclass(frozen=True)
class Description:
    answers: tuple[Answer, ...]
    notes: str
    errors: Mapping[type[Exception], str]
    example: Any
    older_examples: Mapping[Microversion, Any]  # by the change that ended the shape
    terms: Mapping[str, str]


@dataclass
class Area:
    title: str
    introduction: str
    terms: Mapping[str, str] = field(default_factory=dict)
    routes: dict[Handler, Description] = field(default_factory=dict)

    def describe(
        self,
        handler: Handler,
        *answers: Answer,
        notes: str = "",
        errors: Mapping[type[Exception], str] | None = None,
        example: Any = None,
        older_examples: Mapping[Microversion, Any] | None = None,
        terms: Mapping[str, str] | None = None,
    ) -> None:
        known = {**TERMS, **self.terms, **(terms or {})}
        self.routes[handler] = Description(
            answers, notes, errors or {}, example, older_examples or {}, known
        )
