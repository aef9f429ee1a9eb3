"""What the service adds to the API. An extension has no microversion of its own."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Extension:
    name: str
    description: str


DISCOVERY = Extension("extensions", "This list.")
STATUS = Extension("status", "Disable a provider and its subtree without touching its traits.")
HEARTBEAT = Extension("heartbeat", "Withhold a provider that has stopped reporting.")
TRAIT_HISTORY = Extension("trait-history", "Who changed a provider's traits, and when.")
