"""Moves on small fleets, beside a model that tries every place."""

import random

import pytest

from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.moves import IMMOVABLE, MOVING, allocations_body, cancel, move
from tests.support.calls.scheduling import NO_FIT
from tests.support.oracles.effort import seeds
from tests.support.oracles.tight_fleets import TightFleet, by_provider


@pytest.mark.usefixtures("verified")
@pytest.mark.parametrize("seed", seeds(8))
def test_a_consumer_moves_just_where_the_model_lets_it(api, database, seed):
    tight = TightFleet(rng := random.Random(seed))
    tight.install(api, database)

    for name, consumer in tight.model.consumers.items():
        plannable, allowed = (
            [by_provider(place) for _, place in tight.model.destinations(name, may_share)]
            for may_share in (False, True)
        )

        answer = api.post(f"/consumers/{uuid_of(name)}/move")

        if answer.status_code != 200:
            code = {None: NO_FIT, "moving": MOVING}.get(consumer.pinned_by, IMMOVABLE)
            assert (error_of(answer)["code"], plannable) == (code, []), name
            continue
        assert api.by_name(answer.json["placement"]) in allowed, name
        cancel(api, name)
        for given in rng.sample(plannable, min(2, len(plannable))):
            assert api.by_name(move(api, name, allocations=allocations_body(given))) == given
            cancel(api, name)
        assert api.held_by(name) == by_provider(consumer.place)
