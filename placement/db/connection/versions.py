"""The oldest version of each engine that the service runs on."""

import re
from typing import Any

from placement.model.errors import SetupError

OLDEST = {
    "SQLite": (3, 34),  # RHEL 9's, and the oldest that was tried
    "PostgreSQL": (12,),  # plan_cache_mode
    "MariaDB": (10, 5),  # INSERT ... RETURNING
    "MySQL": (8, 0, 17),  # the collation utf8mb4_0900_bin
}
_ASK_VERSION = {
    "sqlite": ("SQLite", "SELECT sqlite_version()"),
    "postgresql": ("PostgreSQL", "SHOW server_version"),
    "mysql": ("MySQL", "SELECT version()"),
}


def identify(backend: str, cursor: Any) -> str:
    """Return the engine's name, as in OLDEST, or raise SetupError if its version is too old."""
    name, question = _ASK_VERSION[backend]
    cursor.execute(question)
    [(version,)] = cursor.fetchall()
    if "MariaDB" in version:
        # A proxy may repeat the prefix with which MariaDB greets old clients.
        name, version = "MariaDB", version.removeprefix("5.5.5-")
    found = re.split(r"[^\d.]", version)[0]
    if tuple(map(int, re.findall(r"\d+", found))) < OLDEST[name]:
        needed = ".".join(map(str, OLDEST[name]))
        raise SetupError(f"{name} {found} is too old: the service needs {name} {needed} or later.")
    return name
