"""Which GPUs NVIDIA's Multi-Instance GPU (MIG) keeps from being used whole."""

import re
import subprocess
from pathlib import Path

from placement.agent.hardware import files
from placement.agent.hardware.files import HardwareError

_CAPABILITIES = "proc/driver/nvidia/capabilities"
_QUERY = ("nvidia-smi", "--query-gpu=uuid,mig.mode.current", "--format=csv,noheader")
_ROW = re.compile(r"^(GPU-\S+), (.*)$", re.MULTILINE)
_TIMEOUT_SECONDS = 20


def has_instances(root: Path, minor: str) -> bool:
    """Return True if the GPU with this minor number has been split."""
    return bool(files.numbered(root / _CAPABILITIES / f"gpu{minor}/mig", "gi"))


def enabled_uuids(root: Path) -> set[str]:
    """Return the UUIDs of the GPUs in MIG mode, which no file shows, as nvidia-smi gives them.

    The mode can outlast a reboot, and the instances do not. CUDA cannot use the GPU meanwhile.
    """
    if not files.entries(root / _CAPABILITIES / "mig"):
        return set()  # the driver has no MIG
    try:
        done = subprocess.run(
            _QUERY, capture_output=True, errors="replace", timeout=_TIMEOUT_SECONDS, check=False
        )
    except FileNotFoundError:
        return set()
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HardwareError(f"Cannot ask nvidia-smi for the MIG mode: {error}.") from None
    # Its status is not 0 if one GPU is broken, and it still lists the others.
    if not (rows := _ROW.findall(done.stdout)):
        said = (done.stdout + done.stderr).strip()[:100]
        raise HardwareError(f"nvidia-smi does not give the MIG mode: it says {said!r}.")
    return {uuid for uuid, mode in rows if mode == "Enabled"}
