"""Each worker's counts, in files that any worker of the same server can read.

The files have the format of prometheus-client's multiprocess mode, and its collector sums them.
They are written here because that mode falls short in two ways:

- It names files after process ids, and never removes a counter's. Under gunicorn with 2 workers,
  replaced until 20 had served, it left 40 files. This module reuses files, and left 4.
- It needs PROMETHEUS_MULTIPROC_DIR set before it is imported. Without preloading, none of our code
  runs before the fork, so the workers could share that only if the operator set it.
"""

import bisect
import fcntl
import functools
import itertools
import math
import os
import shutil
import socket
import stat
import tempfile
import threading
from pathlib import Path
from typing import Any, NamedTuple, TextIO
from wsgiref.types import WSGIEnvironment

from prometheus_client.mmap_dict import MmapedDict, mmap_key
from prometheus_client.utils import floatToGoString

_BUCKET_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, math.inf)
_FILE_BYTES = 512 * 1024  # room for every series


class Family(NamedTuple):
    """A metric's name, the names of its labels, and its help."""

    name: str
    labels: tuple[str, ...]
    help: str


LATENCY = Family("placement_request_duration_seconds", ("method", "route"), "Time to answer.")
REQUESTS = Family("placement_requests", ("method", "route", "status"), "Requests answered.")
CLAIMS = Family("placement_claims", ("route", "outcome"), "Requests that claim resources.")
CONFLICTS = Family("placement_conflicts", ("code",), "Answers with status 409.")


def server_folder(environ: WSGIEnvironment) -> Path:
    """Return the folder that the workers of this server share, and create it if need be.

    It is named after the workers' parent process, which each can find without being told.
    """
    server = os.getppid() if environ.get("wsgi.multiprocess") else os.getpid()
    folder = Path(tempfile.gettempdir(), f"{_folder_prefix()}{server}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if not _is_private(folder):
        raise PermissionError(f"{folder} is not a folder of this user alone.")
    return folder


def remove_abandoned_folders() -> None:
    """Remove the folders of servers that have ended.

    A later server has to do this, since no worker can know that it is the last to exit.
    """
    for folder in Path(tempfile.gettempdir()).glob(f"{_folder_prefix()}*"):
        server = folder.name.removeprefix(_folder_prefix())
        try:
            if server.isdecimal() and _is_private(folder):
                os.getpgid(int(server))  # only to learn whether the process exists
        except ProcessLookupError:
            shutil.rmtree(folder, ignore_errors=True)
        except (FileNotFoundError, OverflowError):
            continue  # another worker was quicker, or it is no process id


def _folder_prefix() -> str:
    return f"placement-metrics-{socket.gethostname()}-{os.getuid()}-"


def _is_private(folder: Path) -> bool:
    """Return whether `folder` is a real directory that only this user can use.

    Its name can be guessed, so another user may have created it, or a link in its place.
    """
    found = folder.lstat()
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077


class WorkerFiles:
    """One worker's counter file and histogram file.

    It takes the lowest index that no live worker has locked, and adds to the counts that are there.
    """

    def __init__(self, folder: Path) -> None:
        index, self._index_lock = _lock_free_index(folder)
        self._counters = _map_file(folder / f"counter_{index}.db")
        self._histograms = _map_file(folder / f"histogram_{index}.db")
        self._series: dict[tuple[str, ...], tuple[list[str], str]] = {}
        self._lock = threading.Lock()

    def increment(self, family: Family, *labels: str) -> None:
        with self._lock:
            _add(self._counters, _key(family, "_total", labels), 1)

    def observe_latency(self, seconds: float, *labels: str) -> None:
        with self._lock:
            buckets, total = self._series.get(labels) or self._new_series(labels)
            _add(self._histograms, buckets[bisect.bisect_left(_BUCKET_BOUNDS, seconds)], 1)
            _add(self._histograms, total, seconds)

    def _new_series(self, labels: tuple[str, ...]) -> tuple[list[str], str]:
        """Return the keys of a new histogram's buckets and sum, with every bucket created."""
        bucket = LATENCY._replace(labels=(*LATENCY.labels, "le"))
        bounds = map(floatToGoString, _BUCKET_BOUNDS)
        buckets = [_key(bucket, "_bucket", (*labels, bound)) for bound in bounds]
        for key in buckets:
            _add(self._histograms, key, 0)
        self._series[labels] = buckets, _key(LATENCY, "_sum", labels)
        return self._series[labels]


def _lock_free_index(folder: Path) -> tuple[int, TextIO]:
    """Return the lowest free index, and the open file whose flock holds it.

    The kernel releases the lock when the process ends, even if it is killed.
    """
    for index in itertools.count():
        lock = (folder / f"{index}.lock").open("a")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
        else:
            break
    return index, lock


def _map_file(path: Path) -> Any:
    """Return the file as prometheus-client's memory-mapped dictionary."""
    # Preallocated: on a full disk, a store to a hole in a mapped file kills the worker (SIGBUS).
    with path.open("ab") as file:
        file.write(bytes(max(0, _FILE_BYTES - file.tell())))
    return MmapedDict(str(path))  # type: ignore[no-untyped-call]


@functools.cache
def _key(family: Family, suffix: str, labels: tuple[str, ...]) -> str:
    return mmap_key(family.name, family.name + suffix, [*family.labels], [*labels], family.help)


def _add(values: Any, key: str, amount: float) -> None:
    values.write_value(key, values.read_value(key)[0] + amount, 0.0)
