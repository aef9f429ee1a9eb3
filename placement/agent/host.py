"""One look at the host that the agent runs on."""

from dataclasses import dataclass, replace
from pathlib import Path

from placement.agent import hardware
from placement.agent.describe import describe
from placement.agent.report import Reported
from placement.agent.storage.survey import DISK_GB, Storage, Surveyor
from placement.model.errors import SetupError
from placement.model.pools import CpuPolicy
from placement.model.providers import Inventory


@dataclass(frozen=True, slots=True)
class Host:
    machine: hardware.Machine
    storage: Storage

    def tree(self, hostname: str, policy: CpuPolicy) -> list[Reported]:
        top, *rest = describe(self.machine, hostname, policy)
        disk = {DISK_GB: Inventory(self.storage.disk)} if self.storage.disk else {}
        return [replace(top, inventories={**top.inventories, **disk}), *rest]


def look(root: Path, surveyor: Surveyor) -> Host:
    """All is read before anything is reported, so that a bad file leaves no partial report."""
    try:
        return Host(hardware.discover(root), surveyor.survey())
    except OSError as error:
        raise SetupError(f"Cannot read {error.filename}: {error.strerror}.") from error
