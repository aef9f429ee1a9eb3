"""What a release offered still works, and what it stored still opens."""

import json
from contextlib import closing
from pathlib import Path

import pytest
from gunicorn.util import load_class
from gunicorn.workers.base import Worker

from placement.cli.fleet_files.reading import FleetFile
from placement.db import schema
from placement.db.connection.database import Database
from placement.model.settings import DatabaseSettings
from tests.released import surface
from tests.support.calls import apps
from tests.support.calls.api import Api, error_of
from tests.support.processes import commands
from tests.support.storage import databases, stored_databases

FOLDER = Path(__file__).parent
# The rows of a database in which a release applied fleet.yaml and granted some /schedule claims,
# with each request and its answer. Never edit it.
STORED = json.loads((FOLDER / "claims.json").read_text())


@pytest.fixture
def stored_api(empty_database_url):
    with closing(Database(DatabaseSettings(empty_database_url))) as database:
        database.write(stored_databases.load, STORED["revision"], STORED["rows"])
        database.write(schema.sync)
        yield Api(apps.build_app(apps.settings_for(empty_database_url), database))


def test_nothing_has_left_the_public_surface():
    assert sorted(set(surface.RELEASED.read_text().splitlines()) - surface.lines()) == []


def test_servers_find_the_application_and_the_worker_by_their_names(tmp_path):
    environment = commands.environment(tmp_path)
    config = f"[placement_database]\nconnection = {databases.synced_file(tmp_path)}\n"
    Path(environment["OS_PLACEMENT_CONFIG_DIR"], "placement.conf").write_text(config)
    ask = "from placement.wsgi.api import application as a; print(a.test_client().get('/').status)"

    assert commands.run(tmp_path, commands.BIN / "python", "-c", ask).stdout == "200 OK\n"
    assert issubclass(load_class("placement.wsgi.worker.Worker"), Worker)


def test_a_stored_claim_is_replayed_for_its_own_request_alone(stored_api):
    for claim in STORED["claims"]:
        answer = stored_api.post("/schedule", claim["request"], expect=200).json
        other = stored_api.post("/schedule", claim["request"] | {"ttl": 7}, expect=409)

        assert stored_databases.without_additions(answer, claim["answer"]) == claim["answer"]
        assert error_of(other)["code"] == "placement.schedule.consumer_taken"


def test_a_released_fleet_file_describes_the_fleet_that_it_made(stored_api):
    fleet = FleetFile((FOLDER / "fleet.yaml").read_bytes()).body

    assert stored_api.post("/fleet/apply", fleet, expect=200).json["changes"] == []
