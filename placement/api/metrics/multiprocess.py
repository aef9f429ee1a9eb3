"""Each worker's counts, in files that any worker of the same server can read.

prometheus-client's multiprocess mode writes and sums the files. This module chooses where they lie,
because that mode falls short in two ways:

- It names files after process ids, and never removes a counter's. So each worker that is replaced
  would leave two more behind, which every scrape reads.
- It needs PROMETHEUS_MULTIPROC_DIR set before it is imported. Without preloading, none of our code
  runs before the fork, so the workers could share that only if the operator set it.
"""

import fcntl
import itertools
import os
import shutil
import socket
import stat
import tempfile
from pathlib import Path
from typing import TextIO
from wsgiref.types import WSGIEnvironment

from prometheus_client import values

_FILE_BYTES = 512 * 1024  # room for every series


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


def count_in(folder: Path) -> TextIO:
    """Make this process's new series count in `folder`, and return a lock that must be kept open.

    It takes the lowest index that no live worker has locked, and adds to the counts that are there.
    """
    index, lock = _lock_free_index(folder)
    # Preallocated: on a full disk, a store to a hole in a mapped file kills the worker (SIGBUS).
    for kind in ("counter", "histogram"):
        with (folder / f"{kind}_{index}.db").open("ab") as file:
            file.write(bytes(max(0, _FILE_BYTES - file.tell())))
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
    values.ValueClass = values.MultiProcessValue(lambda: index)  # type: ignore[no-untyped-call]
    return lock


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
