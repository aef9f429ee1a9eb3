"""The provider side's requests beside a deletion, and the order in which they lock trees."""

import itertools

import pytest
import sqlalchemy as sa

from placement.db import locks, tables
from placement.db.connection.transaction import Transaction
from placement.model.descriptions.applying import uuid_of
from placement.model.descriptions.reports import export_aggregate
from tests.support.calls.api import NEWEST
from tests.support.storage import databases
from tests.support.storage.racing import holding_tree, needs_row_locks

pytestmark = pytest.mark.usefixtures("verified")

EXPORT, TWIN = "export:10.0.0.1:/data", "export:10.0.0.2:/data"
HOST, NODE = (f"/resource_providers/{uuid_of(name)}" for name in ("h", "h:numa0"))


def report(host="h", total=4, exports=(EXPORT,), size=100):
    node = {"name": f"{host}:numa0", "parent": host, "inventories": {"VCPU": {"total": total}}}
    body = {"reporter": "r", "ttl": 60, "providers": [{"name": host}, node]}
    return "POST", "/reports", body | {"exports": [{"name": e, "size": size} for e in exports]}


def apply(**fleet):
    return "POST", "/fleet/apply", fleet


def retire(name):
    return "DELETE", f"/trees/{uuid_of(name)}?force=true"


def can_delete(database):
    """Return True if no transaction holds a row for which a deletion would wait."""
    with database.transaction() as connection:
        return all(
            len(connection.execute(rows).all())
            == len(connection.execute(rows.with_for_update(skip_locked=True)).all())
            for rows in map(sa.select, (tables.trees, tables.providers, tables.provider_states))
        )


def answers_beside(api, database, request, deletion):
    """Yield the request's status with the deletion before each of its statements, until it locks.

    Statements on a snapshot do not count, since they cannot see the deletion.
    """
    countdown, deleted = None, []

    def interrupt(connection, *_):
        nonlocal countdown
        if connection.engine is not database.writer:
            return
        if countdown == 0:
            countdown = None
            if can_delete(database):
                deleted.append(api.request(*deletion).status_code)
        elif countdown:
            countdown -= 1

    with databases.on_each_statement(database, interrupt):
        for moment in itertools.count():
            api.request(*report(), expect=200)
            countdown = moment
            status = api.request(*request).status_code
            if not deleted:
                return
            assert deleted.pop() in (200, 204)
            yield status


CHILD = {"name": "h", "descendants": [{"name": "h:numa0"}, {"name": "h:new", "parent": 0}]}
BELOW = {"name": "k", "parent_provider_uuid": uuid_of("h:numa0")}
BESIDE_A_DELETION = {
    "a report, and its host": (report(), retire("h"), {200}),
    "a report, and its export": (report(size=200), retire(EXPORT), {200}),
    "a changed report": (report(total=8, exports=()), ("DELETE", NODE), {200}),
    "a heartbeat": (("POST", f"{HOST}/heartbeat", {"ttl": 9}), retire("h"), {404}),
    "a first heartbeat": (("POST", f"{NODE}/heartbeat", {"ttl": 9}), retire("h"), {404}),
    "a status": (("PUT", f"{NODE}/status", {"enabled": False}), retire("h"), {404}),
    "a new provider": (("POST", "/resource_providers", BELOW), retire("h"), {400}),
    "a file's new child": (apply(trees=[CHILD], dry_run=True), ("DELETE", NODE), {200}),
}


@needs_row_locks
@pytest.mark.parametrize(
    ("sent", "deletion", "expected"), BESIDE_A_DELETION.values(), ids=list(BESIDE_A_DELETION)
)
def test_a_deletion_at_any_moment_gets_a_request_a_proper_answer(
    api, database, sent, deletion, expected
):
    assert set(answers_beside(api, database, sent, deletion)) == expected


JOINED = {"name": "new", "aggregates": [export_aggregate(EXPORT)]}
LOCKING = {
    "a host mounts an export that may be another": (*report(exports=[TWIN]), NEWEST),
    "a host leaves its export's aggregate": ("PUT", f"{HOST}/aggregates", [], "1.1"),
    "a host without children is deleted": ("DELETE", HOST, None, NEWEST),
    "a host is retired": (*retire("h"), None, NEWEST),
    "a file changes a pool, a host and who mounts an export": (
        *apply(pools={"p": {"hosts": "other"}}, trees=[CHILD, JOINED]),
        NEWEST,
    ),
}


@pytest.mark.parametrize("sent", LOCKING.values(), ids=list(LOCKING))
def test_a_write_locks_all_its_trees_in_one_call(api, monkeypatch, sent):
    for host in ("other", "h"):
        api.request(*report(host), expect=200)
    if sent[0] == "DELETE":
        api.delete(NODE, expect=204)
    lock, calls = locks.try_to_lock_trees, []

    def record(connection, root_ids, **options):
        root_ids = set(root_ids)
        calls.append(root_ids - Transaction.of(connection).trees.keys())
        return lock(connection, root_ids, **options)

    monkeypatch.setattr(locks, "try_to_lock_trees", record)
    assert api.request(*sent[:3], version=sent[3]).status_code in (200, 204)

    (locked,) = filter(None, calls)
    assert len(locked) > 1


@needs_row_locks
def test_a_report_that_changes_nothing_waits_for_no_tree(api, database):
    api.request(*report(), expect=200)

    with holding_tree(database, "h"), holding_tree(database, EXPORT):
        assert api.request(*report(), expect=200).json["changes"] == []
