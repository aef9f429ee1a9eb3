"""`python -m tests.fuzzing PARSER [LIBFUZZER OPTION ...]`, after `pip install atheris`.

A parser may refuse its input with one of our errors. Anything else is a finding.
"""

import contextlib
import os
import sys
import tempfile
from pathlib import Path
from urllib.parse import parse_qs

import atheris

with atheris.instrument_imports(include=["placement"]):
    from placement.agent.storage import exports, mounts
    from placement.api import versions
    from placement.api.http.parameters import Query
    from placement.api.routes.candidates.query import PARAMETERS, parse_query
    from placement.cli.fleet_files.reading import FleetFile
    from placement.model.descriptions import hostlists
    from placement.model.errors import PlacementError
    from placement.model.fleet import cpus
    from placement.model.names import MAX_PROVIDER_NAME_LENGTH
    from placement.model.settings import Limits

FOLDER = tempfile.TemporaryDirectory()
ROOT = Path(FOLDER.name)
UUID = "5b0c1f6e-8a3d-4c27-9e41-0d7a2f93c6b8"


def query(data):
    minor, _, text = data.decode(errors="replace").partition("?")
    version = versions.negotiate(f"placement 1.{minor if minor in map(str, range(40)) else 39}")
    given = parse_qs(text, keep_blank_values=True).items()
    found = parse_query(Query(given, PARAMETERS, version), Limits())
    assert all(amount > 0 for group in found.groups.values() for _, amount in group.resources)


def cpu_list(data):
    ids = cpus.parse_cpu_list(data.decode(errors="replace"))
    assert cpus.parse_cpu_list(cpus.format_cpu_list(ids)) == ids


def quantity(data):
    assert cpus.parse_quantity(data.decode(errors="replace")) >= 0


def host_list(data):
    for name in hostlists.expand(data.decode(errors="replace"), 1000):
        assert hostlists.expand(name) == [name]


def mount_table(data):
    path = ROOT / ("proc/self/mountinfo" if data[:1].isdigit() else "proc/mounts")
    path.write_bytes(data)
    try:
        for mount in mounts.read(ROOT, []):
            with contextlib.suppress(OSError):
                os.statvfs(
                    ROOT / "absent" / mount.point.relative_to("/").as_posix().replace("..", "")
                )
            if export := exports.shown_by(mount):
                assert len(export.name.encode().decode()) <= MAX_PROVIDER_NAME_LENGTH
    finally:
        path.unlink()


SEEDS = {
    query: [
        f"39?resources=VCPU:1,DISK_GB:20&required=in:A,B&required=!C&member_of=!in:{UUID}&limit=5",
        "36?resources_a=PCPU:4&required_b=X&same_subtree=_a,_b&group_policy=isolate&preferred_a=P",
        f"35?resources1=VGPU:1&in_tree1={UUID}&root_required=A,!B",
    ],
    cpu_list: ["0-3,8,10-11\n"],
    quantity: ["300m", "1.5"],
    host_list: ["compute-[01-08,12/2],r[1-2]n[1-9/2] 10.0.0.[0-3]"],
    mount_table: [
        "36 35 0:41 / /mnt/a\\040b rw shared:1 - nfs4 srv:/data rw,addr=fe80::1,clientaddr=::1\n",
        "a@tcp:b@tcp:/fs /l lustre rw 0 0\n//srv/share /s cifs rw 0 0\nme@id.fs=/ /c ceph rw 0 0\n",
    ],
    FleetFile: [(Path(__file__).parents[1] / "etc/fleet.yaml").read_text()],
}


def main(program, name, *options):
    parser = {each.__name__: each for each in SEEDS}[name]
    for folder in ("proc/self", "corpus"):
        (ROOT / folder).mkdir(parents=True)
    for number, seed in enumerate(SEEDS[parser]):
        (ROOT / "corpus" / str(number)).write_text(seed)

    def attempt(data):
        with contextlib.suppress(PlacementError):
            parser(data)

    atheris.Setup([program, str(ROOT / "corpus"), "-timeout=5", *options], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv)
