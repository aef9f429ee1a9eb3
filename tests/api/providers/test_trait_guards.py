"""No consumer's request changes a trait: not by import, not by statement, not by role."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from placement.api import routes
from placement.db import tables
from placement.db.connection.trait_guard import TraitWriteRefused
from placement.model import clock
from placement.service.consumer_side.ledger import expiry
from tests.support.calls.api import claim_body, uuid_of
from tests.support.calls.pods import containers, pod_consumer
from tests.support.calls.route_table import GUARDED, send
from tests.support.calls.scheduling import age_leases, new_consumers, schedule, schedule_body
from tests.support.processes import commands
from tests.support.storage import databases

ROOT = Path(__file__).parents[3]
SCHEDULER = {"token": "kube", "roles": "scheduler"}
SSL, ZIP = "CUSTOM_FUNCTION_SSL", "CUSTOM_FUNCTION_ZIP"
GUEST, SLOT = uuid_of("guest"), uuid_of("slot")
CLAIM = claim_body({"slot": {"FPGA_CONTEXT": 1}})
LEASED, BOOKED = uuid_of("leased"), f"/reservations/{uuid_of('booked')}"
BOOKING = schedule_body({"VCPU": 1}, project_id="project", user_id="user", duration=86_400)
# Every route that a scheduler may write by, with a request that gets to work while GUEST holds
# CLAIM and LEASED has a lease, and BOOKED exists.
CONSUMER_WRITES = {
    "PUT /allocations/{consumer_uuid}": (
        f"/allocations/{GUEST}",
        CLAIM | {"consumer_generation": 1},
    ),
    "POST /allocations": ("/allocations", {GUEST: CLAIM | {"consumer_generation": 1}}),
    "DELETE /allocations/{consumer_uuid}": (f"/allocations/{GUEST}", None),
    "POST /schedule": ("/schedule", schedule_body({"VCPU": 1}, ["other"])),
    "POST /schedule/adopt": (
        "/schedule/adopt",
        {"host": "host", "containers": containers({"VCPU": 1}), "consumer": pod_consumer("pod")},
    ),
    "POST /consumers/{consumer_uuid}/renew": (f"/consumers/{LEASED}/renew", {"ttl": 60}),
    "POST /consumers/{consumer_uuid}/move": (f"/consumers/{LEASED}/move", None),
    "POST /consumers/{consumer_uuid}/move/finish": (f"/consumers/{LEASED}/move/finish", None),
    "DELETE /consumers/{consumer_uuid}/move": (f"/consumers/{LEASED}/move", None),
    "POST /consumers/{consumer_uuid}/resize": (
        f"/consumers/{LEASED}/resize",
        schedule_body({"VCPU": 2}),
    ),
    "POST /plans": ("/plans", {"empty": {"hosts": ["host"]}}),
    "POST /reservations": ("/reservations", BOOKING),
    "PUT /reservations/{reservation_uuid}": (BOOKED, {"end": f"{clock.now() + timedelta(2)}Z"}),
    "POST /reservations/{reservation_uuid}/heal": (f"{BOOKED}/heal", None),
    "DELETE /reservations/{reservation_uuid}": (BOOKED, None),
}


@pytest.fixture
def fleet(api):
    api.provider("host", traits=["COMPUTE_NODE"], VCPU=4)
    api.provider("slot", "host", traits=[SSL], FPGA_CONTEXT=1)
    api.provider("blank", "host", FPGA_CONTEXT=1)
    api.put(f"/traits/{ZIP}", expect=201)


def trait_rows(database):
    rows = database.read(databases.contents)
    changes = [each for each in rows["events"] if each.kind == "traits.changed"]
    return {name: rows[name] for name in ("traits", "provider_traits")} | {"changes": changes}


def test_the_import_contract_fails_on_each_way_to_a_trait_writer(tmp_path):
    shutil.copy(ROOT / "setup.cfg", tmp_path)
    shutil.copytree(
        ROOT / "placement", tmp_path / "placement", ignore=shutil.ignore_patterns("__pycache__")
    )
    planted = {
        "service.consumer_side.ledger.commit": "placement.service.provider_side.traits",
        "api.routes.candidates": "placement.service.moving.importing.providers",
        # By way of a module that the consumer side uses.
        "service.reads.providers": "placement.service.provider_side.custom_names",
    }

    def check():
        return commands.run(
            tmp_path, commands.BIN / "lint-imports", "--contract=traits", "--no-cache"
        )

    clean = check()
    for module, writer in planted.items():
        with (tmp_path / "placement" / f"{module.replace('.', '/')}.py").open("a") as source:
            source.write(f"import {writer}\n")
    broken = check()

    assert (clean.returncode, broken.returncode) == (0, 1), clean.stdout + broken.stdout
    report = "".join(broken.stdout.split())
    assert [m for m, writer in planted.items() if f"{m}->{writer}" not in report] == []


def new_traits(*names):
    return [{"name": name, "created_at": clock.now()} for name in names]


VIOLATIONS = {
    "an insert": lambda c: c.execute(sa.insert(tables.traits), new_traits("CUSTOM_A")),
    "many inserts": lambda c: c.execute(
        sa.insert(tables.traits), new_traits("CUSTOM_A", "CUSTOM_B")
    ),
    "an update": lambda c: c.execute(sa.update(tables.provider_traits).values(trait=ZIP)),
    "a delete": lambda c: c.execute(sa.delete(tables.provider_traits)),
    "text": lambda c: c.execute(sa.text("delete from provider_traits")),
    "driver SQL": lambda c: c.exec_driver_sql("/* tidy */ DELETE\nFROM Provider_Traits"),
    "driver SQL without parameters": lambda c: c.exec_driver_sql(
        "DELETE FROM provider_traits", execution_options={"no_parameters": True}
    ),
    "a write inside WITH": lambda c: c.exec_driver_sql(
        'WITH gone AS (DELETE FROM "provider_traits" RETURNING 1) SELECT * FROM gone'
    ),
    "a truncation": lambda c: c.exec_driver_sql("TRUNCATE provider_traits"),
}


@pytest.mark.usefixtures("fleet")
@pytest.mark.parametrize("kind", ["write_as_consumer", "read", "read_autocommit"])
def test_only_a_provider_side_transaction_can_write_a_trait(database, kind):
    before = trait_rows(database)

    for violation in VIOLATIONS.values():
        with pytest.raises(TraitWriteRefused):
            getattr(database, kind)(violation)

    assert trait_rows(database) == before
    # The connection goes back to the pool unguarded.
    database.write(VIOLATIONS["a delete"])
    assert trait_rows(database) == before | {"provider_traits": []}


@pytest.mark.usefixtures("fleet")
def test_a_consumer_side_transaction_may_read_and_lock_traits(database):
    query = sa.select(tables.provider_traits.c.trait).with_for_update()

    assert set(database.write_as_consumer(lambda c: c.scalars(query).all())) == {
        "COMPUTE_NODE",
        SSL,
    }


@pytest.mark.usefixtures("fleet")
def test_every_consumer_side_route_runs_under_the_guard(api, database, caplog):
    """A trait write is slipped in beside the route's own statements, as a bug would do."""
    api.claim("guest", {"slot": {"FPGA_CONTEXT": 1}})
    schedule(api, {"VCPU": 1}, ["leased"], ttl=600)
    api.post("/reservations", BOOKING | {"uuid": uuid_of("booked")}, expect=201)
    reshaped = {"inventories": {}, "resource_provider_generation": api.generation("blank")}
    requests = CONSUMER_WRITES | {
        "GET /allocation_candidates": ("/allocation_candidates?resources=VCPU:1", None),
        "GET /allocation_candidates/explain": (
            "/allocation_candidates/explain?resources=VCPU:1",
            None,
        ),
        "GET /consumers": ("/consumers", None),
        "GET /consumers/{consumer_uuid}": (f"/consumers/{GUEST}", None),
        "GET /allocations/{consumer_uuid}": (f"/allocations/{GUEST}", None),
        "POST /reshaper": (
            "/reshaper",
            {"inventories": {uuid_of("blank"): reshaped}, "allocations": {}},
        ),
    }
    before = database.read(databases.contents)

    def slip_in(connection, _cursor, statement, *_):
        if any(table in statement for table in ("inventories", "allocations", "UPDATE consumers")):
            connection.execute(sa.delete(tables.provider_traits))

    with databases.on_each_statement(database, slip_in):
        for request, (path, body) in requests.items():
            caplog.clear()
            api.request(request.split()[0], path, body, expect=500)
            assert "TraitWriteRefused" in caplog.text, request

    assert database.read(databases.contents) == before


def test_a_scheduler_gets_403_on_every_provider_side_write_and_on_nothing_else(api):
    refused = {
        f"{each.method} {each.path}"
        for each in GUARDED
        if send(api, each, **SCHEDULER).status_code == 403
    }

    writes = {f"{each.method} {each.path}" for each in routes.ALL if each.method != "GET"}
    assert refused == writes - CONSUMER_WRITES.keys() - {
        "POST /schedule/verdicts",
        "POST /schedule/victims",
    }


@pytest.mark.usefixtures("fleet")
@pytest.mark.parametrize("route", CONSUMER_WRITES)
def test_a_scheduler_claims_and_releases(api, route):
    api.put(f"/allocations/{GUEST}", CLAIM, expect=204, **SCHEDULER)
    schedule(api, {"VCPU": 1}, ["leased"], ttl=600)
    api.post("/reservations", BOOKING | {"uuid": uuid_of("booked")}, expect=201)
    if "/move" in route:
        api.provider("spare", VCPU=4)
        api.post(f"/consumers/{LEASED}/move", expect=200, **SCHEDULER)

    response = api.request(route.split()[0], *CONSUMER_WRITES[route], **SCHEDULER)

    assert response.status_code in (200, 201, 204)


CONSUMERS = st.sampled_from([GUEST, uuid_of("other"), uuid_of("third")])
# Words of SQL are names like any other, and must not upset the guard.
TRAITS = st.sampled_from([SSL, ZIP, f"!{SSL}", f"in:{SSL},{ZIP}", "CUSTOM_UNKNOWN", "DELETE", ""])
CLASSES = st.sampled_from(["FPGA_CONTEXT", "VCPU", "UPDATE"])
HOLDINGS = st.sampled_from(
    [{}, {"host": {"VCPU": 2}}, {"slot": {"FPGA_CONTEXT": 1}}, {"blank": {"FPGA_CONTEXT": 1}}]
) | st.dictionaries(
    st.sampled_from(["host", "slot", "nobody"]), st.dictionaries(CLASSES, st.integers(-1, 5))
)
JUNK = st.dictionaries(
    st.sampled_from(["traits", "required", "mappings", "allocations", "consumer_generation"]),
    st.sampled_from([[ZIP], {ZIP: [SLOT]}, ZIP, 7, None]),
    max_size=2,
)
VERSIONS = st.just("1.39") | st.integers(0, 39).map("1.{}".format)


class Consumers(RuleBasedStateMachine):
    """They hold every role, so that only construction stands in their way."""

    def __init__(self, api, database, traits, seen):
        super().__init__()
        self.api, self.database, self.traits, self.seen = api, database, traits, seen

    def send(self, method, path, body=None, version="1.39"):
        status = self.api.request(method, path, body, version=version).status_code
        assert status < 500
        self.seen.add((method, status))

    def body(self, consumer, holdings):
        held = self.api.get(f"/allocations/{consumer}").json
        return claim_body(holdings, held.get("consumer_generation"))

    @rule(name=CLASSES, trait=TRAITS, suffix=st.sampled_from(["", "1", "_fpga"]), version=VERSIONS)
    def ask(self, name, trait, suffix, version):
        query = f"resources{suffix}={name}:1&required{suffix}={trait}"
        self.send("GET", f"/allocation_candidates?{query}", version=version)

    @rule(consumer=CONSUMERS, holdings=HOLDINGS)
    def claim(self, consumer, holdings):
        self.send("PUT", f"/allocations/{consumer}", self.body(consumer, holdings))

    @rule(consumer=CONSUMERS, holdings=HOLDINGS, junk=JUNK, version=VERSIONS)
    def claim_badly(self, consumer, holdings, junk, version):
        self.send("PUT", f"/allocations/{consumer}", self.body(consumer, holdings) | junk, version)

    @rule(claims=st.dictionaries(CONSUMERS, HOLDINGS, min_size=1))
    def claim_together(self, claims):
        self.send("POST", "/allocations", {c: self.body(c, held) for c, held in claims.items()})

    @rule(name=CLASSES, trait=TRAITS, route=st.sampled_from(["", "/explain"]))
    def prefer(self, name, trait, route):
        self.send("GET", f"/allocation_candidates{route}?resources1={name}:1&preferred1={trait}")

    @rule(
        name=CLASSES,
        traits=st.dictionaries(
            st.sampled_from(["required", "forbidden", "preferred"]), st.lists(TRAITS, max_size=1)
        ),
        consumers=st.lists(CONSUMERS, max_size=2),
        junk=st.just({}) | JUNK,
    )
    def schedule(self, name, traits, consumers, junk):
        body = {"groups": {"app": {"resources": {name: 1}} | traits}, "ttl": 600}
        claiming = {"consumers": new_consumers(consumers)} if consumers else {}
        self.send("POST", "/schedule", body | claiming | junk)

    @rule(consumer=CONSUMERS)
    def schedule_a_slot_that_lacks_the_preferred_function(self, consumer):
        body = schedule_body({"FPGA_CONTEXT": 1}, [consumer], preferred=[ZIP], ttl=600)
        self.send("POST", "/schedule", body)

    @rule(consumer=CONSUMERS, junk=JUNK)
    def renew(self, consumer, junk):
        self.send("POST", f"/consumers/{consumer}/renew", junk)
        self.send("GET", f"/consumers/{consumer}")

    @rule()
    def let_leases_expire(self):
        age_leases(self.database, 601)
        expiry.sweep(self.database)

    @rule(consumer=CONSUMERS)
    def release(self, consumer):
        self.send("DELETE", f"/allocations/{consumer}")

    @invariant()
    def traits_and_their_history_stand(self):
        assert trait_rows(self.database) == self.traits

    def teardown(self):
        for consumer in CONSUMERS.elements:
            self.api.delete(f"/allocations/{consumer}")


@pytest.mark.usefixtures("fleet")
def test_arbitrary_consumer_requests_leave_traits_and_their_history_alone(api, database):
    traits, seen = trait_rows(database), set()
    quick = settings(
        max_examples=10,
        stateful_step_count=25,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )

    run_state_machine_as_test(
        seed(5)(lambda: Consumers(api, database, traits, seen)), settings=quick
    )

    assert {status for _, status in seen} >= {200, 204, 400, 409}
