"""A typed client for the service. Start with `Client`, which has a method for each route.

- `client`, `providers`, `consumers`, `moves`, `reservations`, `projects`, `maintenance`,
  `topology` and `fleet` have those methods, and `preemption` the one that waits for victims.
- `shapes` has the types of the requests and answers, which `make api-ref` writes.
- `errors` has the exceptions.
- `core` has what all routes share: the constructors, retries and paging.
- `options` has the TLS and retry settings, and `discovery` finds the URL and the token.
- `transports` sends a single request.
"""

from placement.client.client import Client
from placement.client.errors import (
    ApiError,
    AtRisk,
    Busy,
    ClientError,
    ConcurrentUpdate,
    Conflict,
    Ending,
    Forbidden,
    Gone,
    Immovable,
    Invalid,
    Moving,
    NoFit,
    NotFound,
    NotMoving,
    Preempting,
    QuotaExceeded,
    QuotaNeeded,
    Unauthorized,
    Unavailable,
    Unreachable,
    Unsuitable,
    WaitTimedOut,
)
from placement.client.options import Retries, Tls

__all__ = [
    "ApiError",
    "AtRisk",
    "Busy",
    "Client",
    "ClientError",
    "ConcurrentUpdate",
    "Conflict",
    "Ending",
    "Forbidden",
    "Gone",
    "Immovable",
    "Invalid",
    "Moving",
    "NoFit",
    "NotFound",
    "NotMoving",
    "Preempting",
    "QuotaExceeded",
    "QuotaNeeded",
    "Retries",
    "Tls",
    "Unauthorized",
    "Unavailable",
    "Unreachable",
    "Unsuitable",
    "WaitTimedOut",
]
