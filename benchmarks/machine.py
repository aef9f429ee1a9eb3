"""What Linux says of this machine and its processes, and a database of itself."""

import platform
import re
from pathlib import Path
from typing import Any

import psutil
import sqlalchemy as sa

from benchmarks.report import Row
from placement.db.connection import engines


def description(database_url: str) -> Row:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    backend = sa.make_url(database_url).get_backend_name()
    query = "SELECT sqlite_version()" if backend == "sqlite" else "SELECT version()"
    version = next(word for word in ask_database(database_url, query).split() if word[0].isdigit())
    return {
        "Processor": model[1] if model else platform.machine(),
        "CPUs": len(psutil.Process().cpu_affinity()),
        "GiB": round(psutil.virtual_memory().total / 2**30),
        "Python": platform.python_version(),
        "Database": f"{backend} {version}",
    }


def ask_database(url: str, query: str) -> Any:
    with sa.create_engine(engines.parse_url(url), poolclass=sa.NullPool).connect() as connection:
        return connection.exec_driver_sql(query).scalar_one()


def peak_mib(pid: int) -> float:
    """The most resident memory that a process has had, or 0 once it has exited.

    `ru_maxrss` would not do: a child starts with that of its parent.
    """
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(peak[1]) / 1024 if peak else 0
