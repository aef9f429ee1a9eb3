"""Plans on small fleets, beside a model that tries every list of up to two moves."""

import functools
import random
from collections import Counter
from typing import NamedTuple

import pytest

from tests.support.calls.api import uuid_of
from tests.support.calls.moves import finish, move, plan, shown
from tests.support.oracles.effort import seeds
from tests.support.oracles.moves import RULES, Goal
from tests.support.oracles.tight_fleets import TightFleet, by_provider

USUAL_SEEDS, GOALS_DRAWN = 20, {"room_for": 24, "empty": 6}
HARD_SEEDS = 43, 74, 496, 517  # nearly full shared disks under domain rules, and a wide split
RARE_KINDS = [(goal, 2, makes_way) for goal in GOALS_DRAWN for makes_way in (False, True)]


class Case(NamedTuple):
    """`nearest` is a shortest list of up to two moves that leaves the least `lack`."""

    goal: Goal
    nearest: list
    lack: int
    makes_way: bool

    @property
    def kind(self):
        length = None if self.lack else len(self.nearest)
        return "empty" if "empty" in self.goal.body else "room_for", length, self.makes_way


def solved(fleet, short_plans, goal):
    fixed, emptied, most = goal.fixed(fleet), goal.hosts(fleet), goal.body.get("max_moves", 50)
    lacks = [
        (goal.lack(later), moves)
        for moves, later in short_plans
        if len(moves) <= most and not any(name in fixed or to in emptied for name, to, _ in moves)
    ]
    reaching = [moves for lack, moves in lacks if not lack]
    makes_way = bool(reaching) and all(
        len(moves) == 2 and outcome(fleet, moves[1:]) is None for moves in reaching
    )
    lack, nearest = min(lacks, key=lambda each: each[0])
    return Case(goal, nearest, lack, makes_way)


@functools.lru_cache(USUAL_SEEDS)
def drawn(seed):
    """A fleet, and a goal of each kind and rule. The seeds take turns to insist on a rare kind."""
    rng, rare = random.Random(seed), RARE_KINDS[seed % len(RARE_KINDS)]

    def some(kind):
        goals = (fleet.goal(kind) for _ in range(GOALS_DRAWN[kind]))
        return [solved(fleet.model, short_plans, each) for each in goals]

    cases = []
    while rare not in {each.kind for each in cases}:
        fleet = TightFleet(rng)
        short_plans = fleet.model.short_plans()
        cases = some(rare[0])
    (other,) = GOALS_DRAWN.keys() - {rare[0]}
    kept = {}
    for each in cases + some(other):
        rules = each.goal.body.get("room_for", {}).keys() & {*RULES, "gang"}
        kept.setdefault((each.kind, frozenset(rules) if each.kind[1] else bool(rules)), each)
    return fleet, [*kept.values()]


def outcome(fleet, moves):
    """The fleet after these moves, or None if one of them is not valid in its turn."""
    for name, *where in moves:
        if tuple(where) not in fleet.destinations(name):
            return None
        fleet = fleet.after(name, *where)
    return fleet


def moves_of(api, fleet, answer):
    names = {uuid_of(each): each for each in fleet.consumers}
    return [
        (
            names[each["consumer"]],
            fleet.hosts[each["to"]["name"]],
            frozenset(((p, k), n) for p, own in api.by_name(each).items() for k, n in own.items()),
        )
        for each in answer["moves"]
    ]


def check_each_move(fleet, goal, moves, answer):
    names = [name for name, *_ in moves]
    assert len(set(names)) == len(names) <= goal.body.get("max_moves", 50)
    assert goal.fixed(fleet).isdisjoint(names)
    assert goal.hosts(fleet).isdisjoint(to for _, to, _ in moves)
    for own, told in zip(moves, answer["moves"], strict=True):
        mover, later = fleet.consumers[own[0]], outcome(fleet, [own])
        assert later, f"{own[0]} may not move to {by_provider(own[2])}"
        if wanted := goal.body.get("room_for"):
            gain = later.how_many(wanted) - fleet.how_many(wanted)
        else:
            gain = int(mover.host in goal.hosts(fleet))
        expected = {
            "name": own[0] if mover.request else None,
            "project_id": mover.project,
            "consumer_type": mover.type,
            "resources": sum(map(Counter, by_provider(mover.place).values()), Counter()),
            "from": {"uuid": uuid_of(mover.host.name), "name": mover.host.name},
            "to": {"uuid": uuid_of(own[1].name), "name": own[1].name},
            "gain": gain,
        }
        assert {key: told[key] for key in expected} == expected
        fleet = later


def check_the_verdict(before, after, goal, answer):
    assert answer["achieved"] == (goal.lack(after) == 0)
    may_stop = "max_moves" in goal.body and not answer["achieved"]
    assert answer["stopped_by"] in ((None, "max_moves") if may_stop else (None,))
    if wanted := goal.body.get("room_for"):
        told = answer["how_many_before"], answer["how_many"]
        assert told == (before.how_many(wanted), after.how_many(wanted))
        assert answer["how_many_exact"] or any(each.disk for each in after.hosts.values())
    else:
        stuck = answer["stuck"]
        assert sorted(e["consumer"] for e in stuck) == sorted(map(uuid_of, goal.staying(after)))
        assert {e["host"]["name"] for e in stuck} <= {e.name for e in goal.hosts(after)}
        assert all(each["reason"] for each in stuck)


def check_no_move_is_needless(fleet, goal, moves, lack):
    for each in moves:
        without = outcome(fleet, [other for other in moves if other is not each])
        assert not without or goal.lack(without) > lack, f"{each[0]} need not move"


def check_nothing_is_missed(after, case, moves, answer):
    goal = case.goal
    if not case.lack:
        assert (answer["achieved"], len(moves)) == (True, len(case.nearest)), "a plan is missed"
    assert moves or not case.nearest, "two moves get nearer"
    if not answer["stopped_by"]:
        for each in after.moves(but=goal.fixed(after) | {name for name, *_ in moves}):
            assert goal.lack(after.after(*each)) >= goal.lack(after), f"moving {each[0]} helps"


def described(fleet, case, moves):
    """All that it takes to follow a failure by hand."""

    def listed(own):
        return [(name, by_provider(place)) for name, _, place in own]

    lines = [f"Goal: {case.goal.body}", f"Plan: {listed(moves)}"]
    lines += [f"Nearest: {listed(case.nearest)}", f"Withheld: {set(fleet.withheld)}"]
    for host in fleet.hosts.values():
        free = {":".join(key): fleet.free[key] for key in host.stock}
        traits = {each.name: sorted(each.traits) for each in host.tree.providers if each.traits}
        lines += [
            f"{host.name} {host.path} {sorted(host.tree.root.aggregates)} {traits} free {free}"
        ]
        lines += [
            f"    {name} {by_provider(each.place)} {each[2:-1]}"
            for name, each in fleet.consumers.items()
            if each.host is host
        ]
    return "\n".join(lines)


def as_sent(api, fleet, body):
    if gang := body.get("room_for", {}).get("gang"):
        return body | {"room_for": body["room_for"] | {"gang": shown(api, f"{gang}.0")["gang"]}}
    return body


@pytest.mark.usefixtures("verified")
@pytest.mark.parametrize("seed", sorted({*seeds(USUAL_SEEDS), *HARD_SEEDS}))
def test_plans_are_valid_and_short_and_can_be_carried_out(api, database, seed):
    tight, cases = drawn(seed)
    tight.install(api, database)
    fleet, plans = tight.model, []

    for case in cases:
        body = as_sent(api, fleet, case.goal.body)
        answer = plan(api, **body)
        moves = moves_of(api, fleet, answer)
        try:
            check_each_move(fleet, case.goal, moves, answer)
            after = outcome(fleet, moves)
            check_the_verdict(fleet, after, case.goal, answer)
            check_no_move_is_needless(fleet, case.goal, moves, case.goal.lack(after))
            check_nothing_is_missed(after, case, moves, answer)
        except AssertionError as error:
            error.add_note(described(fleet, case, moves))
            raise
        plans.append((body, answer, after))

    body, answer, after = max(plans, key=lambda each: len(each[1]["moves"]))
    for each in answer["moves"]:
        move(api, each["consumer"], allocations=each["allocations"], generation=each["generation"])
        finish(api, each["consumer"])
    held = api.get("/consumers", expect=200).json["consumers"]
    assert {each["uuid"]: api.by_name(each) for each in held} == {
        uuid_of(name): by_provider(each.place) for name, each in after.consumers.items()
    }
    if "room_for" in body:
        count = api.post("/schedule", body["room_for"] | {"count": True}, expect=200).json
        assert count["how_many"] == answer["how_many"]


def test_the_usual_fleets_need_plans_of_every_kind():
    kinds, seen = Counter(), set()
    for fleet, cases in map(drawn, range(USUAL_SEEDS)):
        kinds.update({each.kind for each in cases})
        for case in (each for each in cases if each.kind[1]):
            wanted = case.goal.body.get("room_for", {})
            seen |= {f"room for {key}" for key in (*RULES, "gang") if key in wanted}
            seen |= {wanted.get("topology_policy")}
            for name, *_ in case.nearest:
                mover = fleet.model.consumers[name]
                seen |= {f"move with {key}" for key in RULES if key in (mover.request or ())}
                seen |= {kind for (_, kind), _ in mover.place}
                seen |= {"by request" if mover.request else "like for like"}
                seen |= {"shared"} if mover.place != mover.host.local(mover.place) else set()

    for goal in "room_for", "empty":
        for length, makes_way, least in (
            (1, False, 5),
            (2, False, 5),
            (2, True, 3),
            (None, False, 5),
        ):
            assert kinds[goal, length, makes_way] >= least, kinds
    assert seen >= {
        *(f"{role} {key}" for role in ("room for", "move with") for key in RULES),
        *("room for gang", "by request", "like for like", "shared", "PGPU", "VGPU", "MEMORY_MB"),
        *("none", "best-effort", "restricted", "single-numa-node", "pod-level-single-numa-node"),
    }
