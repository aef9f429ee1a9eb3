"""The folder in which the workers of one server keep their counts. They find it by their parent."""

import os
import shutil
import socket
import stat
import tempfile
from pathlib import Path
from wsgiref.types import WSGIEnvironment


def of_server(environ: WSGIEnvironment) -> Path:
    server = os.getppid() if environ.get("wsgi.multiprocess") else os.getpid()
    folder = Path(tempfile.gettempdir(), f"{_prefix()}{server}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if not _is_private(folder):
        raise PermissionError(f"{folder} is not a folder of this user alone.")
    return folder


def remove_abandoned() -> None:
    """Those of servers that have ended. No server tells its workers that they are the last."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_prefix()}*"):
        server = folder.name.removeprefix(_prefix())
        try:
            if server.isdecimal() and _is_private(folder):
                os.getpgid(int(server))
        except ProcessLookupError:
            shutil.rmtree(folder, ignore_errors=True)
        except (FileNotFoundError, OverflowError):
            continue  # another worker was quicker, or it is no process id


def _prefix() -> str:
    return f"placement-metrics-{socket.gethostname()}-{os.getuid()}-"


def _is_private(folder: Path) -> bool:
    """The name can be guessed, so another user may have made it, or a link in its place."""
    found = folder.lstat()
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077
