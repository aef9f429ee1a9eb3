"""Whether two exports are one space, by their ids, names and sizes."""

import enum
import functools
import math
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from placement.model.descriptions.pools import EXPORT_PREFIX
from placement.model.descriptions.reports import (
    SIZE_TOLERANCE,
    ExportRecord,
    IdKind,
    Protocol,
    ReportedExport,
)

_NFS_IDS = {IdKind.NFS3, IdKind.NFS4}
_NUMBER = re.compile("[0-9a-f]+")
# An fsid below the first was written by hand, as in fsid=1, or is a device's number. One below the
# second is a server's own count of its volumes. A larger one comes from a file system's UUID.
_LEAST_GENERATED, _LEAST_UNIQUE = 2**16, 2**32


class Likeness(enum.Enum):
    DIFFERENT = enum.auto()  # there is evidence that they are two
    UNRELATED = enum.auto()  # nothing suggests that they are one
    MAYBE = enum.auto()
    SAME = enum.auto()
    QUOTA = enum.auto()  # the smaller is a folder in the larger, and has a quota
    POOLED = enum.auto()  # they are two file systems, and may draw on the same disks


OVERLAPPING = (Likeness.MAYBE, Likeness.SAME)
APART = (Likeness.DIFFERENT, Likeness.POOLED)


@dataclass(frozen=True)
class KnownExport:
    """An export, with all that hosts and operators have said of it."""

    uuid: str
    names: frozenset[str]
    file_system: str
    size: int
    record: ExportRecord

    @classmethod
    def of_report(cls, export: ReportedExport) -> "KnownExport":
        """Return what one report says of an export. Its name stands in for a uuid."""
        names, record = frozenset(export.names), ExportRecord().updated(export, "")
        return cls(export.name, names, export.file_system, export.size or 0, record)

    @functools.cached_property
    def servers(self) -> set[str]:
        return {server for server, _ in self._places}

    @functools.cached_property
    def paths(self) -> set[tuple[str, ...]]:
        """Its paths on the server, each as its folders."""
        return {PurePosixPath(path).parts for _, path in self._places}

    @property
    def _places(self) -> list[tuple[str, str]]:
        split = (name.removeprefix(EXPORT_PREFIX).partition(":/") for name in self.names)
        return [(server, path) for server, found, path in split if found]


def likeness(one: KnownExport, other: KnownExport) -> Likeness:
    """Return how two exports are related. The strongest evidence decides, the operator's first."""
    said = one.record.is_same_as.get(other.uuid, other.record.is_same_as.get(one.uuid))
    if said is not None:
        return Likeness.SAME if said else Likeness.DIFFERENT
    if _may_fill_one_cluster(one, other):
        return Likeness.POOLED
    if _are_known_to_differ(one, other):
        return Likeness.DIFFERENT
    if _have_one_size(one, other):
        return _of_one_size(one, other)
    small, large = sorted((one, other), key=lambda each: each.size)
    if _are_of_one_file_system(one, other):
        if not one.paths.isdisjoint(other.paths):
            return Likeness.MAYBE
        if _lies_in(small, large):
            return Likeness.QUOTA
    # When a file system is resized, the hosts of one of its names are the first to say so.
    was_held = one.uuid in other.record.held_back_by or other.uuid in one.record.held_back_by
    return Likeness.MAYBE if was_held else Likeness.UNRELATED


def _have_one_size(one: KnownExport, other: KnownExport) -> bool:
    # Each recorded size may be out by the tolerance.
    return math.isclose(one.size, other.size, rel_tol=2 * SIZE_TOLERANCE)


def _may_fill_one_cluster(one: KnownExport, other: KnownExport) -> bool:
    """Return True for two file systems of a Ceph cluster that may each show its free space.

    Each adds only its own data to that, so sizes can differ. A folder's size may be its quota.
    """
    names = {one.file_system, other.file_system} - {""}
    if len(names) < 2 or _id_kinds(one, other, equal=False) or not _have_one_server(one, other):
        return False
    return (() in one.paths and () in other.paths) or _have_one_size(one, other)


def _of_one_size(one: KnownExport, other: KnownExport) -> Likeness:
    if _are_of_one_file_system(one, other):
        return Likeness.SAME
    if other.names.intersection(one.record.apart_from) or one.names & {*other.record.apart_from}:
        return Likeness.DIFFERENT
    is_nested = _lies_in(one, other) or _lies_in(other, one)
    protocols = {one.record.protocol, other.record.protocol} - {""}
    if _have_one_server(one, other):
        if is_nested:
            is_sure = len(protocols) < 2 and not _id_kinds(one, other, equal=False)
            return Likeness.SAME if is_sure else Likeness.MAYBE
        # Ids that decide nothing are those of a server that can show one disk under any names.
        has_ids = one.record.fsids and other.record.fsids
        if has_ids or Protocol.SMB in protocols or _have_one_top_folder(one, other):
            return Likeness.MAYBE
    has_one_id = any(_rank(one, kind) >= _LEAST_GENERATED for kind in _id_kinds(one, other))
    # Every path lies in a server's root, so that says little unless the protocol is known to agree.
    is_one_protocol = one.record.protocol == other.record.protocol != ""
    is_alike = is_one_protocol or (len(protocols) < 2 and _have_one_top_folder(one, other))
    if has_one_id or _end_alike(one, other) or (is_nested and is_alike):
        return Likeness.MAYBE
    return Likeness.UNRELATED


def _are_known_to_differ(one: KnownExport, other: KnownExport) -> bool:
    first, second = one.record, other.record
    for own, others in ((one.file_system, other.file_system), (first.served_by, second.served_by)):
        if own and others and own != others:
            return True
    if _has_volumes(one, other) and not _have_one_top_folder(one, other):
        return True
    # Samba derives its id from the names by which the server and the share were called. One server
    # may give each folder of a disk an fsid by hand.
    return any(
        kind == IdKind.CEPH
        or max(_rank(one, kind), _rank(other, kind)) >= _LEAST_GENERATED
        or not _have_one_server(one, other)
        for kind in _id_kinds(one, other, equal=False) - {IdKind.SMB}
    )


def _are_of_one_file_system(one: KnownExport, other: KnownExport) -> bool:
    """Return True if two exports that are not known to differ are folders of one file system."""
    nfs_ids = _id_kinds(one, other) & _NFS_IDS
    if not _have_one_server(one, other):
        return any(_rank(one, kind) >= _LEAST_UNIQUE for kind in nfs_ids)
    is_ceph = one.record.protocol == other.record.protocol == Protocol.CEPH
    return bool(nfs_ids) or is_ceph or _has_volumes(one, other)


def _id_kinds(one: KnownExport, other: KnownExport, *, equal: bool = True) -> set[str]:
    """Return the kinds of which both have an id, and those are equal, or else are not."""
    first, second = one.record.fsids, other.record.fsids
    return {kind for kind in first.keys() & second.keys() if (first[kind] == second[kind]) == equal}


def _rank(export: KnownExport, kind: str) -> int:
    """Return the largest of the hexadecimal numbers that an id consists of."""
    return max((int(each, 16) for each in _NUMBER.findall(export.record.fsids[kind])), default=0)


def _has_volumes(one: KnownExport, other: KnownExport) -> bool:
    """Return True if both are of one protocol, in which a path begins with its file system."""
    protocol = one.record.protocol
    return protocol == other.record.protocol and protocol in (Protocol.LUSTRE, Protocol.GLUSTER)


def _have_one_server(one: KnownExport, other: KnownExport) -> bool:
    return (
        not one.servers.isdisjoint(other.servers)
        or IdKind.CEPH in _id_kinds(one, other)
        or one.record.served_by == other.record.served_by != ""
    )


def _have_one_top_folder(one: KnownExport, other: KnownExport) -> bool:
    return any(first[:1] == second[:1] for first in one.paths for second in other.paths)


def _lies_in(inner: KnownExport, outer: KnownExport) -> bool:
    return any(path[: len(above)] == above for path in inner.paths for above in outer.paths)


def _end_alike(one: KnownExport, other: KnownExport) -> bool:
    """Return True if one path ends with the other, as NFSv3's /export/data does with v4's /data."""
    return any(
        first and second and first[-len(second) :] == second[-len(first) :]
        for first in one.paths
        for second in other.paths
    )
