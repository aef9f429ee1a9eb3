"""The paths that this host exports over NFS, from the tables that exports(5) describes."""

import os
import re
from pathlib import Path, PurePosixPath

from placement.agent.storage.mounts import unescape
from placement.model.errors import Invalid

_PATH = re.compile(rb'"(/[^"]*)"|(/[^\s#]*)')


def paths(root: Path) -> set[PurePosixPath]:
    """Those configured and those in force, since either may be ahead of the other."""
    tables = [
        root / "etc/exports",
        *sorted((root / "etc/exports.d").glob("[!.]*.exports")),
        root / "var/lib/nfs/etab",
    ]
    return {path for table in tables if table.exists() for path in _listed_in(table)}


def _listed_in(table: Path) -> list[PurePosixPath]:
    found = []
    continued = False
    for number, line in enumerate(map(bytes.strip, table.read_bytes().splitlines()), 1):
        if line and not continued and not line.startswith(b"#"):
            match = _PATH.match(line.removesuffix(b"\\"))
            if not match:
                raise Invalid(
                    f"{table}, line {number}: {os.fsdecode(line[:80])!r} does not begin with "
                    "an absolute path."
                )
            found.append(PurePosixPath(unescape(match[1] or match[2])))
        continued = line.endswith(b"\\") and not line.startswith(b"#")
    return found
