"""Whether a path lies on a disk that is the host's alone."""

import os
import re
from pathlib import Path, PurePosixPath

from placement.agent.storage import mounts
from placement.agent.storage.mounts import Mount, unescape

# File systems that only one host at a time can mount. Any other may be shared, whatever its source
# looks like: those of GPFS, GFS2 and OCFS2 are block devices.
_SINGLE_HOST_TYPES = {
    *("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "bcachefs", "f2fs", "jfs", "nilfs2"),
    *("reiserfs", "ntfs", "ntfs3", "fuseblk", "vfat", "exfat", "hfsplus", "ubifs", "jffs2"),
}
# Block devices that are memory, a file, or on other hosts.
_NOT_A_DISK = re.compile(r"/dev/(z?ram|loop|rbd|nbd|drbd|etherd)[0-9/]")
_NEVER_HANG = _SINGLE_HOST_TYPES | {"overlay", "tmpfs", "ramfs", "rootfs", "squashfs", "erofs"}
_UNIONS = ("fuse.mergerfs", "mergerfs")
_MOST_LINKS = 40  # as in the kernel
_EXPORTED_PATH = re.compile(rb'"(/[^"]*)"|(/[^\s#]*)')
_EXPORTS_IN_FORCE = "var/lib/nfs/etab"
_SECTION = re.compile(r"^(?=[ \t]*\[)", re.MULTILINE)
_FOR_PRINTING = re.compile(r"(?im)^[ \t]*(\[print(ers|\$)\]|print(able| ok) *= *(yes|true|1))")
_SHARED_PATH = re.compile(r'(?im)^[ \t]*(?:path|directory)[ \t]*=[ \t]*"?(/[^"%\0\n]*)')


def resolve(root: Path, path: PurePosixPath, table: list[Mount]) -> PurePosixPath:
    """Return `path` with its symbolic links followed, as if `root` were /.

    It looks for none on a network mount, where a look-up could hang.
    """
    resolved, rest, links = PurePosixPath("/"), list(path.parts), 0
    while rest:
        part = rest.pop(0)
        step = resolved.parent if part == ".." else resolved / re.sub("/+", "/", part)
        mount, on_disk = mounts.containing(step, table), root / step.relative_to("/")
        may_be_link = mount and mount.fs_type in _NEVER_HANG and links < _MOST_LINKS
        if may_be_link and os.path.islink(on_disk):
            rest[:0] = PurePosixPath(os.readlink(on_disk)).parts
            links += 1
        else:
            resolved = step
    return resolved


def backing_mount(root: Path, path: PurePosixPath, table: list[Mount]) -> Mount | None:
    """Return the mount that takes what is written to `path`. An overlay's is its upper layer's."""
    mount = mounts.containing(resolve(root, path, table), table)
    if mount and not mount.is_read_only and mount.options.get("upperdir", "").startswith("/"):
        upper = resolve(root, PurePosixPath(mount.options["upperdir"]), table)
        return mounts.containing(upper, table)
    return mount


def why_not_local(mount: Mount | None, *, whole_host: bool = False) -> str | None:
    """Return why a mount is no room of the host's own, or None if it is.

    For the `whole_host`, it does not matter that the agent's own view of it is read-only.
    """
    if mount is None or not mount.fs_type:
        return "the mount table does not say what it lies on"
    if mount.fs_type not in _SINGLE_HOST_TYPES:
        return f"{mount.fs_type!r} is not known to be a file system on a local disk"
    if _NOT_A_DISK.match(mount.source):
        return f"{mount.source!r} is not a local disk"
    is_closed = mount.is_read_only and not (whole_host and mount.is_writable_elsewhere)
    return "it is read-only" if is_closed else None


def are_pooled(one: Mount, other: Mount, table: list[Mount]) -> bool:
    """Return True if two mounts are branches of one union.

    Unless it is given a name, a union's source lists its branches without their common prefix.
    """
    for union in (each for each in table if each.fs_type in _UNIONS):
        branches = list(filter(None, union.source.split(":")))
        first, second = (
            {each for each in branches if str(mount.point).endswith(each)} for mount in (one, other)
        )
        if first and second and first != second:
            return True
    return False


def may_hold(exported: Mount, disk: Mount) -> bool:
    """Return True if an exported mount may take up the disk's space."""
    # The table need not list a union's branches.
    return exported.fs_type in _UNIONS or exported.shares_disk_with(disk)


def served_paths(root: Path, warnings: list[str]) -> set[PurePosixPath] | None:
    """Return the paths that this host exports over NFS or SMB, or None if they cannot be known."""
    by_nfs, by_smb = _nfs_paths(root, warnings), _samba_paths(root, warnings)
    return None if by_nfs is None or by_smb is None else by_nfs | by_smb


def _samba_paths(root: Path, warnings: list[str]) -> set[PurePosixPath] | None:
    """Return the folders of the shares in smb.conf(5), less those for printing."""
    table = root / "etc/samba/smb.conf"
    try:
        text = os.fsdecode(table.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return set()
    except OSError as error:
        warnings.append(f"Cannot read {table}: {error.strerror}.")
        return None
    shares = (each for each in _SECTION.split(text) if not _FOR_PRINTING.search(each))
    return {PurePosixPath(path.strip()) for each in shares for path in _SHARED_PATH.findall(each)}


def _nfs_paths(root: Path, warnings: list[str]) -> set[PurePosixPath] | None:
    """Return the paths that this host exports over NFS, or None if they cannot be known.

    It reads both the configured exports(5) and those in force, since either may be ahead of the
    other. Those in force are enough.
    """
    configured = [root / "etc/exports", *_drop_ins(root / "etc/exports.d")]
    found: set[PurePosixPath] = set()
    read, failed = set(), set()
    for table in (*configured, root / _EXPORTS_IN_FORCE):
        try:
            found.update(_listed_in(table, warnings))
            read.add(table)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            warnings.append(f"Cannot read {table}: {error.strerror}.")
            failed.add(table)
    return found if not failed or root / _EXPORTS_IN_FORCE in read else None


def _drop_ins(folder: Path) -> list[Path]:
    """Return the tables in a folder, or the folder itself if it cannot be listed."""
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return [folder]  # reading it gives the same error
    return [folder / name for name in names if name.endswith(".exports") and name[0] != "."]


def _listed_in(table: Path, warnings: list[str]) -> list[PurePosixPath]:
    found = []
    continued = False
    for number, line in enumerate(map(bytes.strip, table.read_bytes().splitlines()), 1):
        if line and not continued and not line.startswith(b"#"):
            if match := _EXPORTED_PATH.match(line.removesuffix(b"\\")):
                found.append(PurePosixPath(unescape(match[1] or match[2])))
            else:
                warnings.append(
                    f"{table}, line {number}: {os.fsdecode(line[:80])!r} does not begin with "
                    "an absolute path. It is ignored."
                )
        continued = line.endswith(b"\\") and not line.startswith(b"#")
    return found
