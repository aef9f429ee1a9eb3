"""Keeping from a command the credentials with which `placement` reaches the service."""

import os
import sys
from pathlib import Path

from placement.cli.jobs import processes

_TOKEN = "PLACEMENT_TOKEN"
_OPENSTACK_PREFIX = "OS_"  # any option of a Keystone plugin can be such a variable
_OPEN_FILES = (Path("/dev/fd"), Path("/proc/self/fd"))
_STANDARD_ERROR = 2


def withhold(uses_keystone: bool, token_file: Path | None) -> dict[str, str]:
    """Return the environment without the credentials, and close the other ways to inherit them.

    Those are this process's own environment under /proc, and a token file that is an open file.
    """
    if sys.platform == "linux":
        processes.hide_from_own_user()
    if token_file and token_file.parent in _OPEN_FILES and int(token_file.name) > _STANDARD_ERROR:
        os.set_inheritable(int(token_file.name), False)
    return {
        name: value
        for name, value in os.environ.items()
        if name != _TOKEN and not (uses_keystone and name.startswith(_OPENSTACK_PREFIX))
    }
