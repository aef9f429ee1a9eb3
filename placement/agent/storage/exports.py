"""Network exports: those that this host mounts, and those that it serves.

An export is named so that every host that mounts it arrives at the same name.
"""

import hashlib
import os
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from placement.agent.storage.mounts import Mount, unescape
from placement.model.errors import Invalid
from placement.model.names import MAX_PROVIDER_NAME_LENGTH
from placement.model.pools import EXPORT_PREFIX

_SERVER_AND_PATH = re.compile(r"(?P<server>.+?):(?P<path>/.*)", re.DOTALL)
_BARE_PATH = re.compile(r"(?P<server>\[.+?\]|[^:]+):(?P<path>.*)", re.DOTALL)
_SHARE = re.compile(r"//(?P<server>[^/]+)(?P<path>/.*)", re.DOTALL)
_CEPH = re.compile(r"(?:[^@=]*@)?(?P<server>.+?)[:=](?P<path>/.*)", re.DOTALL)
_SOURCES = {
    "nfs": _BARE_PATH,
    "nfs4": _BARE_PATH,
    "fuse.glusterfs": _BARE_PATH,
    "lustre": _SERVER_AND_PATH,
    "ceph": _CEPH,
    "cifs": _SHARE,
    "smb3": _SHARE,
}
_LOOPBACK = re.compile(r"localhost|127\.[0-9.]+|\[::1\]|0@lo")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_EXPORTED_PATH = re.compile(rb'"(/[^"]*)"|(/[^\s#]*)')


@dataclass(frozen=True, slots=True)
class Export:
    server: str
    path: PurePosixPath

    @property
    def name(self) -> str:
        """Return the name of the export's sharing provider.

        A name that is too long or unprintable is cut and cleaned, and ends in a digest of the
        original so that it stays unique.
        """
        whole = f"{EXPORT_PREFIX}{self.server}:{self.path}"
        if len(whole) <= MAX_PROVIDER_NAME_LENGTH and not _UNPRINTABLE.search(whole):
            return whole
        digest = "~" + hashlib.sha256(os.fsencode(whole)).hexdigest()[:16]
        return _UNPRINTABLE.sub("?", whole)[: MAX_PROVIDER_NAME_LENGTH - len(digest)] + digest

    @property
    def is_on_loopback(self) -> bool:
        return bool(_LOOPBACK.fullmatch(self.server))


def shown_by(mount: Mount) -> Export | None:
    """Return the export behind a mount, or None for a local file system or a union (mergerfs)."""
    # A Lustre server mounts its local block devices with the type `lustre` too.
    if mount.fs_type not in _SOURCES or (mount.fs_type == "lustre" and ":/" not in mount.source):
        return None
    match = _SOURCES[mount.fs_type].fullmatch(mount.source)
    if not match:
        raise Invalid(
            f"The {mount.fs_type} mount on {str(mount.point)!r} has the source {mount.source!r}, "
            "which does not name a server and a path."
        )
    path = PurePosixPath(posixpath.normpath("/" + match["path"].lstrip("/")))
    return Export(_server(mount, match["server"]), path)


def is_served_by(mount: Mount, hostname: str) -> bool:
    """Return True if the mount is of an export that this host itself serves."""
    address = mount.options.get("addr")
    is_own_address = address is not None and address == mount.options.get("clientaddr")
    return is_own_address or mount.source.startswith(f"{hostname}:")


def _server(mount: Mount, written: str) -> str:
    """Return the server in a canonical form: its address if the mount gives one."""
    if address := mount.options.get("addr"):
        return f"[{address}]" if ":" in address else address
    # Hosts may list the same failover servers or monitors in another order.
    separator = ":" if mount.fs_type == "lustre" else ","
    return separator.join(sorted(written.lower().split(separator)))


def served_paths(root: Path) -> set[PurePosixPath]:
    """Return the paths that this host exports over NFS, from the tables of exports(5).

    It reads both the configured exports and those in force, since either may be ahead of the other.
    """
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
            match = _EXPORTED_PATH.match(line.removesuffix(b"\\"))
            if not match:
                raise Invalid(
                    f"{table}, line {number}: {os.fsdecode(line[:80])!r} does not begin with "
                    "an absolute path."
                )
            found.append(PurePosixPath(unescape(match[1] or match[2])))
        continued = line.endswith(b"\\") and not line.startswith(b"#")
    return found
