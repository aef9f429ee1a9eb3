"""The id under which a machine sends heartbeats, which tells apart two that share a name."""

import hashlib
import hmac
import os
from pathlib import Path

_PURPOSE = b"fleet-placement agent reporter"
_PERMANENT_ADDRESS = b"0"


def reporter_of(root: Path) -> str:
    """A keyed hash, since machine-id(5) forbids sending the id itself.

    Clones of an image share a machine id, but not their network cards. Where there are no cards
    the boot id stands in, and for a copy of /sys that has neither, its path.
    """
    machine_id = _read(root / "etc/machine-id")
    own = _card_addresses(root) or _read(root / "proc/sys/kernel/random/boot_id")
    facts = b"%s %s" % (machine_id, own) if machine_id or own else os.fsencode(root.resolve())
    return "machine-" + hmac.new(facts, _PURPOSE, hashlib.sha256).hexdigest()[:24]


def _card_addresses(root: Path) -> bytes:
    """Bridges, virtual functions and random addresses come and go, so they are left out."""
    addresses = {
        _read(card / "address")
        for card in root.glob("sys/class/net/*")
        if (card / "device").exists()
        and not (card / "device/physfn").exists()
        and _read(card / "addr_assign_type") == _PERMANENT_ADDRESS
    }
    return b" ".join(sorted(addresses))


def _read(path: Path) -> bytes:
    return path.read_bytes().strip() if path.is_file() else b""
