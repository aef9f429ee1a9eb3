"""A typed client for the service. `placement.client.shapes` has the types of its answers."""

from placement.client.client import Client
from placement.client.errors import (
    ApiError,
    ClientError,
    ConcurrentUpdate,
    Conflict,
    Forbidden,
    Invalid,
    NoFit,
    NotFound,
    Unauthorized,
    Unavailable,
    Unreachable,
)
from placement.client.options import Retries, Tls

__all__ = [
    "ApiError",
    "Client",
    "ClientError",
    "ConcurrentUpdate",
    "Conflict",
    "Forbidden",
    "Invalid",
    "NoFit",
    "NotFound",
    "Retries",
    "Tls",
    "Unauthorized",
    "Unavailable",
    "Unreachable",
]
