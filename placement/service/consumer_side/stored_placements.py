"""The JSON in which a placement is stored, with a consumer or with a reservation's copy."""

import orjson

from placement.model.scheduling import Placement

# Rows of earlier releases have exactly these keys, so never rename one.
_STORED_FIELDS = (
    "host_uuid",
    "host_name",
    "shares",
    "numa_nodes",
    "preferred_met",
    "score",
    "consumer_uuid",
)


def stored_form(placement: Placement) -> str:
    """Return the placement as JSON. CPU ids are left out: they have their own table."""
    return orjson.dumps({key: getattr(placement, key) for key in _STORED_FIELDS}).decode()


def from_stored_form(text: str) -> Placement:
    stored = orjson.loads(text)
    return Placement(**{key: stored[key] for key in _STORED_FIELDS})
