"""A seeded property test: hardware goes and comes back among claims and operators' edits."""

import contextlib
import random
import shutil

import pytest

from placement.client import NoFit
from placement.model.descriptions.applying import uuid_of
from placement.model.fleet.cpus import format_cpu_list, parse_cpu_list
from tests.support.calls.api import uuid_of as consumer_uuid
from tests.support.calls.scheduling import schedule_body
from tests.support.oracles import effort
from tests.support.processes.sysfs import CPUS

NODES = {"host0:numa0": {0, 1, 4, 5}, "host0:numa1": {2, 3, 6, 7}}
GPUS, NIC = ("0000:01:00.0", "0000:02:00.0"), "0000:03:00.0"
PAGES = "CUSTOM_HUGEPAGES_2M"
CLASSES = ("PCPU", "VCPU", "PGPU", "VGPU", "SRIOV_NET_VF", PAGES)
STEPS = 60


class World:
    """What the machine has, what operators have set and what consumers hold, beside the service."""

    def __init__(self, site, seed):
        self.site, self.random = site, random.Random(seed)
        self.held = {}  # the placement of each consumer
        self.traits, self.statuses, self.settings = set(), {}, {}
        self.restore()
        self.agent = site.agent()
        site.pool()
        self.report()

    def restore(self):
        self.online, self.pages = set(range(8)), 8
        self.functions = dict.fromkeys(GPUS, 0) | {NIC: 4}  # virtual ones, or None if unplugged

    def present(self):
        """Return the amount that the machine has, by provider and class."""
        found = {
            ("host0:numa1", PAGES): self.pages,
            (f"host0:nic:{NIC}", "SRIOV_NET_VF"): self.functions[NIC],
        }
        for node, cpus in NODES.items():
            found |= {(node, name): len(cpus & self.online) for name in ("PCPU", "VCPU")}
        for gpu in GPUS:
            count = self.functions[gpu]
            found |= {(f"host0:gpu:{gpu}", "VGPU"): count, (f"host0:gpu:{gpu}", "PGPU"): count == 0}
        return {key: int(amount) for key, amount in found.items() if amount}

    def report(self):
        shutil.rmtree(self.site.folder / "host0", ignore_errors=True)
        machine = self.site.machine().write(f"{CPUS}/online", format_cpu_list(self.online))
        machine.node(1, NODES["host0:numa1"], huge_pages={2048: self.pages})
        for address, count in self.functions.items():
            kind = ("020000", "8086:1572") if address == NIC else ("030200", "10de:20b0")
            if count is not None:
                machine.pci(address, *kind, 0, virtual_functions=count)
        self.agent.report()

    def change_hardware(self):
        match self.random.randrange(3):
            case 0:
                self.online = {0, *self.random.sample(range(8), self.random.randint(2, 8))}
            case 1:
                self.pages = self.random.choice([0, 1, 8])
            case 2:
                address = self.random.choice(list(self.functions))
                self.functions[address] = self.random.choice([None, 0, 1, 4])
        self.report()

    def change_policy(self):
        policies = [{"policy": "none"}, {}, {"reserved_cpus": "0,4"}]
        self.site.pool(**self.random.choice(policies))
        self.report()

    def claim(self):
        name, consumer = self.random.choice(CLASSES), f"job{self.random.random()}"
        if self.site.admin.has_class(name):
            with contextlib.suppress(NoFit):
                body = schedule_body({name: self.random.randint(1, 2)}, [consumer])
                (self.held[consumer],) = self.site.admin.schedule(body)["placements"]
                assert cpus_of(self.held[consumer]) <= self.online

    def release(self):
        # No report follows, so what is gone must stay withdrawn without the agent's help.
        if self.held:
            consumer = self.random.choice(list(self.held))
            self.site.release(consumer)
            del self.held[consumer]

    def edit(self):
        providers = self.site.providers()
        name = self.random.choice(sorted(providers))
        classes = sorted(providers[name]["inventories"].keys() & set(CLASSES))
        match self.random.randrange(3):
            case 0:
                trait = self.random.choice(["HW_CPU_X86_AVX2", "HW_GPU_API_VULKAN"])
                self.site.admin.update_provider_traits(uuid_of(name), {trait}.union)
                self.traits.add((name, trait))
            case 1 if name != "host0":
                self.statuses[name] = enabled = self.random.random() < 0.7
                self.site.admin.set_status(uuid_of(name), enabled=enabled, reason="by hand")
            case 2 if classes:
                key, value = (name, self.random.choice(classes)), self.random.randint(2, 99)
                self.site.adjust(*key, max_unit=value)
                self.settings[key] = value

    def check(self):
        providers, present = self.site.providers(), self.present()
        names = {each["uuid"]: name for name, each in providers.items()}
        forms = set()
        for name, provider in providers.items():
            for kind, each in provider["inventories"].items():
                if kind in CLASSES and each["capacity"] > each["used"]:
                    assert each["capacity"] <= present.get((name, kind), 0), (name, kind)
                if each["capacity"] or each["used"]:
                    forms.add(kind if kind.endswith("CPU") else (name, kind))
                assert each["max_unit"] == self.settings.get((name, kind), each["max_unit"])
        assert not {"PCPU", "VCPU"} <= forms
        assert not any({(name, "PGPU"), (name, "VGPU")} <= forms for name in providers)
        assert all(trait in providers[name]["traits"] for name, trait in self.traits)
        assert {
            name: providers[name]["status"]["enabled"] for name in self.statuses
        } == self.statuses
        consumers = {each["uuid"]: each for each in self.site.admin.consumers()}
        for consumer, placement in self.held.items():
            now = consumers[consumer_uuid(consumer)]
            assert (now["allocations"], cpus_of(now)) == (
                placement["allocations"],
                cpus_of(placement),
            )
        kind = self.random.choice(CLASSES)
        assert all((name, kind) in present for name in self.site.offered(kind)), (kind, names)


def cpus_of(claim):
    return parse_cpu_list(",".join(claim["cpus"].values()))


@pytest.mark.parametrize("seed", effort.seeds(2))
def test_nothing_absent_is_ever_offered_and_no_edit_is_lost(site, seed):
    world = World(site, seed)
    steps = {
        world.change_hardware: 5,
        world.change_policy: 1,
        world.claim: 5,
        world.release: 2,
        world.edit: 3,
    }

    for step in world.random.choices(list(steps), list(steps.values()), k=STEPS):
        step()
        world.check()

    while world.held:
        world.release()
    world.restore()
    site.pool("none")
    world.report()
    world.check()
    capacities = site.capacities(*CLASSES)
    assert {(name, kind): n for name in capacities for kind, n in capacities[name].items()} == {
        key: amount for key, amount in world.present().items() if key[1] != "PCPU"
    }
