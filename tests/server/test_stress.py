"""Every kind of write at once, on real workers, which are then killed in mid-flight."""

from tests.support.oracles.churn import UNKNOWN, UNSENT, Churn
from tests.support.oracles.effort import EFFORT
from tests.support.processes import hosts


def test_races_and_crashes_lose_nothing_and_give_nothing_twice(database, database_url, tmp_path):
    with hosts.default_server(tmp_path, database_url, workers=2) as url:
        churn = Churn([url])
        with churn.running():
            churn.wait_for_writes(120 * EFFORT)
            assert churn.count(UNKNOWN, UNSENT) == 0
            for _ in range(2 * EFFORT):
                for worker in hosts.master(tmp_path).children():
                    worker.kill()
                churn.wait_for_writes(15)

        churn.check(database)

    assert churn.count(UNKNOWN) > 0
    assert churn.outcomes["claim", 409] + churn.outcomes["schedule", 409] > 0
