"""The ids that every client of a network file system sees alike.

Lustre's statvfs gives only a hash of the file system's name, and FUSE's, as for GlusterFS, none.
"""

import functools
import operator
import re
import struct
import uuid
from collections.abc import Mapping
from pathlib import Path

from placement.agent.storage.exports import Export
from placement.model.descriptions.reports import MAX_ID_LENGTH, IdKind, Protocol
from placement.model.names import canonical_uuid

# The columns are the version, the server, its port, the device and the fsid.
_VOLUME = re.compile(r"^v([34]) +\S+ +\S+ +(\d+:\d+) +([0-9a-f]{1,16}:[0-9a-f]{1,16})\b", re.M)
_NO_FILE_SYSTEM, _MOST_FILE_SYSTEMS = 2**32 - 1, 2**16


def nfs_volumes(root: Path, warnings: list[str]) -> dict[str, dict[str, str]]:
    """Return the ids of each NFS mount by its device. NFS leaves the fsid out of statvfs."""
    table = root / "proc/fs/nfsfs/volumes"
    try:
        text = table.read_text(errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        warnings.append(f"Cannot read {table}: {error.strerror}.")
        return {}
    return {device: {f"nfs{version}": fsid} for version, device, fsid in _VOLUME.findall(text)}


def fsids(export: Export, f_fsid: int, volumes: Mapping[str, dict[str, str]]) -> dict[str, str]:
    """Return the ids of a mount by their kind. `f_fsid` is statvfs's, or 0 if it is not known."""
    if export.protocol is Protocol.NFS:
        return volumes.get(export.mount.device or "", {})
    if export.protocol is Protocol.SMB and f_fsid:
        return {IdKind.SMB.value: f"{f_fsid:x}"}
    if export.protocol is Protocol.CEPH and (cluster := _cluster(export.cluster, f_fsid)):
        return {IdKind.CEPH.value: cluster}
    return {}


def _cluster(written: str, f_fsid: int) -> str:
    """Return a Ceph cluster's id as statvfs has it: the XOR of the four words of its UUID."""
    if f_fsid:
        # The upper word is the file system's number, if the mount names one. An older kernel has
        # folded the UUID only once, into both words.
        upper, lower = divmod(f_fsid, 2**32)
        is_number = upper == _NO_FILE_SYSTEM or upper < _MOST_FILE_SYSTEMS
        return f"{lower if is_number else lower ^ upper:x}"
    if cluster := canonical_uuid(written):
        return f"{functools.reduce(operator.xor, struct.unpack('<4I', uuid.UUID(cluster).bytes)):x}"
    return written if len(written) <= MAX_ID_LENGTH and written.isalnum() else ""
