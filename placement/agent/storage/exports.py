"""The network exports that a host mounts, and the names by which other hosts may know each."""

import hashlib
import os
import posixpath
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from placement.agent.storage.mounts import Mount
from placement.model.descriptions import hostlists
from placement.model.descriptions.pools import EXPORT_PREFIX
from placement.model.descriptions.reports import Protocol
from placement.model.errors import Invalid
from placement.model.names import MAX_NAME_LENGTH, MAX_PROVIDER_NAME_LENGTH

_PROTOCOLS = {
    **dict.fromkeys(("nfs", "nfs4"), Protocol.NFS),
    **dict.fromkeys(("cifs", "smb3"), Protocol.SMB),
    "ceph": Protocol.CEPH,
    "lustre": Protocol.LUSTRE,
    "fuse.glusterfs": Protocol.GLUSTER,
}
_BARE_PATH = re.compile(r"(?P<server>\[.+?\]|[^:]+):(?P<path>.*)", re.DOTALL)
_SOURCES = {
    **dict.fromkeys((Protocol.NFS, Protocol.GLUSTER), _BARE_PATH),
    Protocol.SMB: re.compile(r"//(?P<server>[^/]+)(?P<path>/.*)", re.DOTALL),
    Protocol.LUSTRE: re.compile(r"(?P<server>.+?):(?P<path>/.*)", re.DOTALL),
    Protocol.CEPH: re.compile(r"(?:[^@=]*@)?(?P<server>.+?)(?P<sign>[:=])(?P<path>/.*)", re.DOTALL),
}
_LOOPBACK = re.compile(
    r"(ip6-)?localhost[46]?(\.localdomain[46]?)?|\[?(::ffff:)?127\.[0-9.]+\]?|\[[0:]+1\]|0@lo"
)
_NFS_PORTS = ("0", "2049")  # 0 asks the port mapper
# Storage servers show snapshots in a folder of their own, such as .snapshot, ~snapshot or .zfs.
_SNAPSHOT_FOLDER = re.compile(r"[.~#@].*snap.*|\.zfs|\.ckpt.*|@GMT-.*", re.IGNORECASE)
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Export:
    """What one network mount shows."""

    mount: Mount
    servers: tuple[str, ...]  # each way to name its server, the one for its provider first
    path: PurePosixPath
    file_system: str = ""  # where the server has several with one path
    cluster: str = ""  # Ceph's id, if the mount gives it

    @property
    def protocol(self) -> Protocol:
        return _PROTOCOLS[self.mount.fs_type]

    @property
    def name(self) -> str:
        return _provider_name(self.servers[0], self.path)

    @property
    def names(self) -> set[str]:
        """Every name that a host could arrive at for it."""
        # SMB ignores the case of a share's name.
        paths = {self.path, str(self.path).lower() if self.protocol is Protocol.SMB else self.path}
        return {_provider_name(server, path) for server in self.servers for path in paths}

    @property
    def is_on_loopback(self) -> bool:
        return bool(_LOOPBACK.fullmatch(self.servers[0]))

    @property
    def is_snapshot(self) -> bool:
        is_in_folder = any(map(_SNAPSHOT_FOLDER.fullmatch, self.path.parts))
        return is_in_folder or "snapshot" in self.mount.options

    def may_be_served_by(self, hostname: str) -> bool:
        """Return True if the mount may be of one of this host's own folders."""
        options = self.mount.options
        if self.is_on_loopback:
            # A tunnel to another host ends on a port of its own, as with Amazon EFS under TLS.
            return options.get("port", "0") in _NFS_PORTS and bool(self.path.name)
        is_own_address = options.get("addr", "") == options.get("clientaddr")
        written = re.split(r"[:/\\]", self.mount.source.lstrip("/\\"))[0]
        return is_own_address or hostlists.is_similar(written, hostname)


def shown_by(mount: Mount) -> Export | None:
    """Return the export behind a mount, or None if it is of no type that names its server.

    It raises Invalid if the source is not in the form of its type.
    """
    # A Lustre server mounts its local block devices with the type `lustre` too.
    protocol = _PROTOCOLS.get(mount.fs_type)
    if not protocol or (protocol is Protocol.LUSTRE and ":/" not in mount.source):
        return None
    source = mount.source.replace("\\", "/") if protocol is Protocol.SMB else mount.source
    if not (match := _SOURCES[protocol].fullmatch(source)):
        raise Invalid(f"its source {mount.source!r} does not name a server and a path")
    path = PurePosixPath(posixpath.normpath("/" + match["path"].lstrip("/")))
    written = match["server"].lower()
    if protocol is Protocol.CEPH:
        return _of_ceph(mount, match["server"], path, names_file_system=match["sign"] == "=")
    if protocol is Protocol.LUSTRE:
        # Hosts may list other failover servers, or the same in another order.
        return Export(mount, (_sorted(written, ":"), *re.split("[:,]", written)), path)
    if not (address := mount.options.get("addr")):
        return Export(mount, (_sorted(written, ","),), path)
    # A full name may stand for several addresses of one server. A short one may not be unique.
    full_name = [written.rstrip(".")] if "." in written else []
    return Export(mount, (f"[{address}]" if ":" in address else address, *full_name), path)


def _of_ceph(mount: Mount, written: str, path: PurePosixPath, *, names_file_system: bool) -> Export:
    """Return the export of a source `MONITORS:PATH`, or `USER@FSID.FILE_SYSTEM=PATH`.

    Each form leaves to the options what the other has in the source.
    """
    options, server = mount.options, _sorted(written.lower(), ",")
    if names_file_system:
        fsid, _, file_system = written.partition(".")
        monitors, servers = options.get("mon_addr", "").split("/"), [server]
    else:
        fsid, file_system = options.get("fsid", ""), options.get("mds_namespace", "")
        file_system = file_system or options.get("fs", "")
        monitors = written.split(",")
        servers = [f"{server}.{file_system}", server] if file_system else [server]
    addresses = (re.sub(r":[0-9]+$", "", each) for each in monitors)  # one has several ports
    others = (each.lower() for each in (fsid, *addresses) if each)
    label = _UNPRINTABLE.sub("?", file_system)[:MAX_NAME_LENGTH]
    return Export(mount, (*servers, *others), path, label, fsid.lower())


def _sorted(servers: str, separator: str) -> str:
    return separator.join(sorted(servers.split(separator)))


def _provider_name(server: str, path: object) -> str:
    """Return the name of an export's sharing provider.

    A name that is too long or unprintable is cut and cleaned, and ends in a digest of the original
    so that it stays unique.
    """
    whole = f"{EXPORT_PREFIX}{server}:{path}"
    if len(whole) <= MAX_PROVIDER_NAME_LENGTH and not _UNPRINTABLE.search(whole):
        return whole
    digest = "~" + hashlib.sha256(os.fsencode(whole)).hexdigest()[:16]
    return _UNPRINTABLE.sub("?", whole)[: MAX_PROVIDER_NAME_LENGTH - len(digest)] + digest
