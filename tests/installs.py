"""`make test-install`: what users install, in a clean environment outside the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import requests

from tests.support.processes import commands
from tests.support.processes.hosts import write_config

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv"]
LOAD_WSGI_FILE = """import runpy, sys
print(runpy.run_path(sys.argv[1])["application"].test_client().get("/").status)"""


def from_a_wheel(folder):
    """Of the last commit, by way of a source distribution."""
    subprocess.run(["git", "clone", "--quiet", ROOT, folder / "clone"], check=True)
    subprocess.run([*UV, "build", "--quiet", "--out-dir", folder, folder / "clone"], check=True)
    return next(folder.glob("*.whl")).as_uri()


def from_git(_folder):
    return f"git+file://localhost{ROOT}"


@pytest.mark.parametrize(("source", "extras"), [(from_a_wheel, "[openstack]"), (from_git, "")])
def test_it_migrates_serves_and_answers(tmp_path, monkeypatch, source, extras):
    scripts = tmp_path / "venv/bin"
    subprocess.run([sys.executable, "-m", "venv", scripts.parent], check=True)
    requirement = f"fleet-placement{extras} @ {source(tmp_path)}"
    subprocess.run([scripts / "pip", "install", "--quiet", requirement], check=True)
    monkeypatch.setattr(commands, "BIN", scripts)

    def output(program, *arguments):
        result = commands.run(tmp_path, scripts / program, *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    assert "is at revision" in output("placement-manage", "db", "sync")
    with commands.serving(tmp_path) as server:
        monkeypatch.setenv("PLACEMENT_URL", server.url)
        token = next(tmp_path.glob(".local/share/placement/*/admin-token")).read_text().strip()
        monkeypatch.setenv("PLACEMENT_TOKEN", token)
        output("placement", "apply", ROOT / "etc/fleet.yaml")

        assert len(json.loads(output("placement", "candidates", "resources=PCPU:8", "-fjson"))) == 4
        assert "compute-1:fpga0" in output("placement", "tree", "compute-1")
        assert output("placement", "explain", "resources1=PCPU:4").startswith("It fits.")
        (tmp_path / "fleet.yaml").write_text(output("placement", "export"))
        assert output("placement", "apply", "fleet.yaml") == "Nothing to change.\n"
        assert [requests.get(server.url + page).status_code for page in ("/ui", "/docs")] == [
            200
        ] * 2
        if extras:
            cloud = (
                "--os-auth-type=admin_token",
                f"--os-token={token}",
                f"--os-endpoint={server.url}",
            )
            for words in ("placement tree compute-1", "resource provider list"):
                assert "compute-1:fpga0" in output("openstack", *cloud, *words.split())
    assert output("placement-manage", "db", "verify") == "The books agree.\n"

    database = next(tmp_path.glob(".local/share/placement/*/placement.db"))
    write_config(tmp_path, f"sqlite:///{database}", "")
    assert output("python", "-c", LOAD_WSGI_FILE, scripts / "placement-api") == "200 OK\n"
