"""Where `placement serve` listens and keeps its files, so that a client beside it finds them."""

import os
import socket
from pathlib import Path

DEFAULT_ADDRESS = "127.0.0.1:8778"


def data_folder() -> Path:
    """Return the folder for this machine's files.

    There is one for each host name, since the hosts of a cluster often share a home folder.
    """
    base = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share"
    return Path(base, "placement", socket.gethostname()).absolute()


def database_path() -> Path:
    return data_folder() / "placement.db"


def admin_token_path() -> Path:
    return data_folder() / "admin-token"
