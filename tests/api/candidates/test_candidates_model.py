"""Random clouds and queries: the API must answer what trying every combination finds.

One worker writes and another reads, with changes between queries, so a stale cache shows too.
PLACEMENT_TEST_SEEDS=200 tries more clouds.
"""

import random
from urllib.parse import urlencode

import pytest

from placement.db.search.picking import paging, picker
from placement.engine.candidates import lookalikes
from tests.support.oracles import brute_force, effort, random_clouds

SEEDS = effort.seeds(3)


def read_answer(answer, names):
    found = [
        brute_force.candidate(
            {
                (names[uuid], resource_class): amount
                for uuid, held in request["allocations"].items()
                for resource_class, amount in held["resources"].items()
            },
            {suffix: map(names.get, uuids) for suffix, uuids in request["mappings"].items()},
        )
        for request in answer["allocation_requests"]
    ]
    summaries = {
        names[uuid]: {
            "resources": summary["resources"],
            "traits": sorted(summary["traits"]),
            "parent": names.get(summary["parent_provider_uuid"]),
            "root": names[summary["root_provider_uuid"]],
        }
        for uuid, summary in answer["provider_summaries"].items()
    }
    return found, summaries


class Trial:
    def __init__(self, make_api, seed, make_cloud):
        self.rng = random.Random(seed)
        self.cloud = make_cloud(self.rng)
        self.writer = make_api()
        self.reader = make_api(randomize_allocation_candidates=seed % 3 == 2)
        random_clouds.store(self.writer, self.cloud)
        for _ in range(4):
            self.change([random_clouds.claim_some])

    def change(self, changes):
        name = self.rng.choice(list(self.cloud))
        self.rng.choice(changes)(self.rng, self.writer, self.cloud, name)

    def check(self, query):
        """Compare the whole answer and a limited one. Returns how many candidates there are."""
        expected = brute_force.candidates(self.cloud, query)
        text = random_clouds.query_string(query)
        limit = self.rng.randint(1, 6)
        for asked, count in ((text, len(expected)), (f"{text}&limit={limit}", limit)):
            found, summaries = read_answer(self.reader.candidates(asked), self.writer.names)
            context = f"{asked}\n{query}\n{self.cloud}"
            assert set(found) <= expected, context
            assert len(set(found)) == len(found), context
            assert len(found) == min(count, len(expected)), f"{expected - set(found)}\n{context}"
            assert summaries == brute_force.summaries(self.cloud, found), context
        return len(expected)


@pytest.fixture(params=["small", "in bulk", "in pages", "by leads"])
def fleet_size(request, monkeypatch):
    """Lets a handful of trees take the paths of a large fleet."""
    if request.param != "small":
        monkeypatch.setattr(picker, "SHORT", 0)
        monkeypatch.setattr(lookalikes, "_MANY", 0)
    if request.param in ("in pages", "by leads"):
        monkeypatch.setattr(paging, "SHORT", 0)
        monkeypatch.setattr(paging, "_LARGEST_PAGE", 1)
        monkeypatch.setattr(paging, "_SPARE", 1)
    if request.param == "by leads":
        monkeypatch.setattr(paging.Pager, "_has_picked_few", lambda pager: pager._judged)
        monkeypatch.setattr(paging, "_FEW", 1)


@pytest.mark.usefixtures("fleet_size")
@pytest.mark.parametrize("seed", SEEDS)
def test_candidates_in_nested_and_sharing_clouds(make_api, seed):
    trial = Trial(make_api, seed, random_clouds.mixed_cloud)
    counts = []
    for _ in range(8):
        counts += [trial.check(random_clouds.mixed_query(trial.rng, trial.cloud)) for _ in range(5)]
        trial.change(random_clouds.CHANGES)

    assert any(counts), "no query had an answer, so this seed shows nothing"


@pytest.mark.usefixtures("fleet_size")
@pytest.mark.parametrize("seed", SEEDS)
def test_candidates_in_a_wide_tree(make_api, seed):
    trial = Trial(make_api, seed, random_clouds.wide_cloud)
    counts = []
    for _ in range(8):
        counts.append(trial.check(random_clouds.wide_query(trial.rng, trial.cloud)))
        trial.change([random_clouds.claim_some])

    assert any(counts), "no query had an answer, so this seed shows nothing"


@pytest.mark.usefixtures("fleet_size")
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("make_cloud", "make_query", "queries"),
    [
        (random_clouds.mixed_cloud, random_clouds.mixed_query, 5),
        (random_clouds.wide_cloud, random_clouds.wide_query, 3),
    ],
    ids=["mixed", "wide"],
)
def test_candidates_with_disabled_providers(make_api, seed, make_cloud, make_query, queries):
    trial = Trial(make_api, seed, make_cloud)
    counts = []
    for _ in range(6):
        # A few at a time, so that most of the cloud is still offered.
        names = trial.rng.sample(list(trial.cloud), trial.rng.choice([1, 1, 2]))
        for name in [n for n, each in trial.cloud.items() if each.enabled == (n in names)]:
            random_clouds.flip_status(trial.writer, trial.cloud, name)
        counts += [trial.check(make_query(trial.rng, trial.cloud)) for _ in range(queries)]
        if make_cloud is random_clouds.mixed_cloud:
            trial.change([random_clouds.move])

    assert any(counts), "no query had an answer, so this seed shows nothing"


@pytest.mark.parametrize("seed", SEEDS)
def test_provider_filters(make_api, seed):
    trial = Trial(make_api, seed, random_clouds.mixed_cloud)
    for number in range(40):
        group = random_clouds.random_group(trial.rng, trial.cloud, number % 3, chance=0.3)
        text = urlencode(random_clouds.group_parameters(group))

        listed = trial.reader.get(f"/resource_providers?{text}", expect=200).json

        names = sorted(each["name"] for each in listed["resource_providers"])
        assert names == sorted(brute_force.matching_providers(trial.cloud, group)), group
        if number % 4 == 0:
            trial.change(random_clouds.CHANGES)
