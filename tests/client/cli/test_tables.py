"""Tables of placements fit a terminal."""

import pytest

from tests.client.conftest import Stream

HOST = "gpu-prod-eu-west-01"
GPUS = [f"{HOST}:gpu:0000:{bus}b:00.0" for bus in range(8)]
WANTED = "--resources PGPU=8,VCPU=8,MEMORY_MB=64G"


@pytest.fixture(autouse=True)
def _gpu_host(client, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    host = {"name": HOST, "inventories": {"VCPU": {"total": 64}, "MEMORY_MB": {"total": 2**20}}}
    gpus = [{"name": name, "parent": HOST, "inventories": {"PGPU": {"total": 1}}} for name in GPUS]
    client.report({"reporter": "r", "ttl": 600, "providers": [host, *gpus]})


def widest(table):
    return max(map(len, table.splitlines()))


def test_eight_gpus_fit_80_columns_with_whole_names(run, client):
    query = "&".join(f"resources{n}=PGPU:1" for n in range(8)) + "&group_policy=none&limit=1"
    tables = [
        run(f"schedule {WANTED}"),
        run("candidates", query),
        run(f"reservation create {WANTED} --for 1h --dry-run"),
        run(f"schedule {WANTED} --claim"),
    ]
    (consumer,) = client.consumers()
    tables.append(run("consumer show", consumer["uuid"]))

    for table in tables:
        assert widest(table) <= 80, table
        assert all(f"| {gpu} (PGPU=1) " in table for gpu in GPUS), table
    assert consumer["uuid"] in tables[3]


def test_programs_still_get_one_line_for_each_row(run):
    assert run(f"schedule {WANTED} -f value").count("\n") == 1
    assert run(f"schedule {WANTED} -f csv").count("\n") == 2
    assert run(f"schedule {WANTED} --max-width -1").count("\n") == 5


def test_a_list_of_consumers_is_fitted_only_to_a_terminal(run, monkeypatch):
    run(f"schedule {WANTED} --claim")

    assert run("consumer list").count("\n") == 5
    monkeypatch.setattr(Stream, "isatty", lambda self: True)
    assert widest(run("consumer list")) <= 80
