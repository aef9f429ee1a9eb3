"""Any sequence of loans, preemptions, releases and lapses, beside a model that tries every choice.

The service may choose among equal placements and victims. The model judges its choice, and follows.
"""

import itertools
import random
from collections import Counter

import sqlalchemy as sa
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from placement.db.tables import providers, waiters
from placement.service import verify
from placement.service.consumer_side.ledger import expiry
from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.moves import NOT_FREE, OVER_QUOTA
from tests.support.calls.preemption import lend, let_time_pass, preempt, uuids
from tests.support.calls.scheduling import NO_FIT, hosts_of, schedule_body
from tests.support.oracles.effort import EFFORT
from tests.support.oracles.lending import (
    Consumer,
    Hold,
    Lending,
    Request,
    by_class,
    cost,
    members,
    on,
)
from tests.support.storage import databases

HOSTS, PROJECTS, STOCK = "abc", ("project", "other"), {"VCPU": 6, "PGPU": 3}
# All deadlines are whole minutes apart, so the real time that an example takes passes none.
TTLS = 120, 180, 600
AFFINITIES = None, "different-hosts", "same-host"


class Loans(RuleBasedStateMachine):
    """Its one rule draws a weighted step from a seed.

    Left to itself, Hypothesis turns whole rules off and prefers the least amounts, and then a short
    run seldom sees a hold through.
    """

    def __init__(self, api, database, seen):
        super().__init__()
        database.write(databases.wipe)
        self.api, self.database, self.model = api, database, Lending()
        self.seen, self.step_numbers = seen, itertools.count()
        self.uuids = (uuid_of(f"consumer {number}") for number in itertools.count())
        self.preempting = []  # every request that has had a hold
        self.open_gangs = set()  # preemptible ones without an affinity, which any host suits
        self.steps = {
            self.lend: 7,
            self.join: 1,
            self.schedule: 1,
            self.preempt: 9,
            self.repeat: 6,
            self.see_through: 4,
            self.cancel: 3,
            self.release: 4,
            self.renew: 3,
            self.put: 5,
            self.wait: 5,
            self.bound: 2,
            self.alter_host: 2,
        }

    @initialize(chance=st.randoms(use_true_random=True))
    def start(self, chance):
        self.chance = chance
        for host in HOSTS:
            self.api.provider(host, **STOCK)
        self.model.totals = on(HOSTS, STOCK)
        for project in PROJECTS:  # which refuses nothing, but shows the use
            self.api.put(f"/quotas/{project}", {"limits": {"VCPU": 99}}, expect=200)
            self.model.limits[project] = {"VCPU": 99}
        for _ in range(5):
            self.lend()
        self.bound()

    @rule(chance=st.randoms(use_true_random=True))
    def step(self, chance):
        # With its number, since Hypothesis likes to draw one seed again and again.
        self.chance = random.Random(chance.random() + next(self.step_numbers))
        self.chance.choices(list(self.steps), self.steps.values())[0]()

    def pick(self, *pools):
        """One of any pool that has some, each pool being as likely, or else None."""
        pools = [list(each) for each in pools if each]
        return self.chance.choice(self.chance.choice(pools)) if pools else None

    def victims(self):
        return [each for hold in self.model.holds for each in self.model.staying(hold)]

    def new_request(self, most, counts=(1, 1, 2, 3)):
        count, draw = self.pick(counts), self.chance.randint
        resources = {"VCPU": draw(2, most), "PGPU": draw(0, most // 2) * draw(0, 1)}
        resources = {kind: -(-n // min(count, 2)) for kind, n in resources.items() if n}
        affinity = self.pick(AFFINITIES) if count > 1 else None
        uuids = list(itertools.islice(self.uuids, count))
        return Request(uuids, self.pick(PROJECTS), resources, affinity)

    def send(self, request, expect, **fields):
        fields |= {"affinity": request.affinity} if request.affinity else {}
        body = schedule_body(request.resources, request.uuids, **fields)
        for each in body["consumers"]:
            each["project_id"] = request.project
        return self.api.post("/schedule", body, expect=expect)

    def refused(self, request, code, **fields):
        error = error_of(self.send(request, 409, **fields))
        assert error["code"] == code
        return error

    def claimed(self, request, among=HOSTS, **fields):
        model, ttl = self.model, fields.get("ttl")
        placements = self.send(request, 200, **fields).json["placements"]
        assert model.allows(request, hosts_of(placements), model.free())
        assert set(hosts_of(placements)) <= set(among)
        for uuid, each in zip(request.uuids, placements, strict=True):
            amounts = on([each["host"]["name"]], request.resources)
            lease = fields.get("preemptible", False), ttl, ttl and model.now + ttl
            model.consumers[uuid] = Consumer(uuid, request.project, amounts, each["gang"], *lease)
            if each["gang"] and fields.get("preemptible") and not request.affinity:
                self.open_gangs.add(each["gang"])

    def claim(self, request, **fields):
        """Send a request that preempts nobody."""
        is_lent = fields.get("preemptible", False)
        if bound := self.model.passed_bound(request.project, request.charge, preemptible=is_lent):
            self.seen[f"refused by a {bound}"] += 1
            self.refused(request, OVER_QUOTA, **fields)
        elif self.model.fits(request):
            self.claimed(request, **fields)
        else:
            self.refused(request, NO_FIT, **fields)

    def lend(self):
        self.claim(self.new_request(4, (1, 1, 1, 2)), preemptible=True, ttl=self.pick(TTLS))

    def schedule(self):
        self.claim(self.new_request(4), **self.pick([{}, {"ttl": TTLS[0]}]))

    def join(self):
        loose = [e for e in self.model.consumers.values() if e.gang in self.open_gangs]
        if not (member := self.pick(loose)):
            return
        request = Request([next(self.uuids)], member.project, {"VCPU": 1})
        fields = {"gang": member.gang, "preemptible": True, "ttl": self.pick(TTLS)}
        self.seen[f"joining, under notice: {member.has_notice}"] += 1
        if member.has_notice:
            assert "preempted" in self.refused(request, NOT_FREE, **fields)["detail"]
        else:
            self.claim(request, **fields)

    def preempt(self):
        self.ask(self.new_request(6))

    def repeat(self):
        """Send a request again that waits, or whose hold was cancelled or has lapsed."""
        model, waiting = self.model, [each.request for each in self.model.holds]
        ready = [each.request for each in model.holds if not model.staying(each)]
        unclaimed = [e for e in self.preempting if not model.consumers.keys() & e.uuids]
        if request := self.pick(ready, waiting, unclaimed):
            self.ask(request)

    def see_through(self):
        """The victims of a hold leave one by one, while PUTs try for the room."""
        if hold := self.pick(self.model.holds):
            for each in self.model.staying(hold):
                self.put()
                self.delete(each.uuid)
            self.ask(hold.request)

    def ask(self, request):
        """Send a request with `preempt`."""
        model = self.model
        if model.consumers.keys() & request.uuids:  # by a PUT
            self.refused(request, "placement.schedule.consumer_taken", preempt=True)
            return
        if hold := model.hold_of(request.uuids[0]):
            model.holds.remove(hold)
            if model.fits(request, model.staying(hold), hold.hosts):
                self.follow(hold)
                return
            self.seen["a hold has failed"] += 1
            assert not hold.is_sure
        # A hold that takes the place of another has been allowed by the quota already.
        is_over = model.passed_bound(request.project, request.charge)
        if is_over and not hold:
            self.refused(request, OVER_QUOTA, preempt=True)
        elif model.fits(request):
            self.claimed(request, preempt=True)
        elif (least := model.least_cost(request)) is not None:
            self.give_notice(request, least)
        else:
            self.refused(request, OVER_QUOTA if is_over else NO_FIT, preempt=True)

    def follow(self, hold):
        if self.model.staying(hold):
            self.seen["a repeat waits"] += 1
            answer = self.send(hold.request, 202, preempt=True).json
            assert answer["victims"] == sorted(each.uuid for each in hold.victims)
            self.model.holds.append(hold)
        else:
            self.seen["a hold is claimed"] += 1
            self.claimed(hold.request, hold.hosts, preempt=True)

    def give_notice(self, request, least):
        model, answer = self.model, self.send(request, 202, preempt=True).json
        self.seen[f"a hold for {'a gang' if request.uuids[1:] else 'one'}"] += 1
        hosts = self.held_hosts(request)
        victims = self.judged(request, answer, hosts, least)
        for each in victims:
            self.seen[
                f"a victim of a gang: {bool(each.gang)}, under notice: {each.has_notice}"
            ] += 1
            each.has_notice = True
        ends = [self.api.get(f"/consumers/{each.uuid}").json for each in victims]
        assert answer["ready_at"] == max(each["expires_at"] for each in ends)
        model.holds.append(Hold(request, hosts, victims, max(each.ends_at for each in victims)))
        self.preempting.append(request)

    def judged(self, request, answer, hosts, least):
        """The answer's victims, which must be whole gangs, enough, needed and the fewest."""
        model = self.model
        gangs = [e for e in model.lenders() if any(own.uuid in answer["victims"] for own in e)]
        victims = members(gangs)
        assert answer["victims"] == sorted(each.uuid for each in victims)
        assert (answer["victim_count"], cost(victims)) == (len(victims), least)
        assert model.allows(request, hosts, model.free(victims))
        for spared in gangs:
            assert not model.fits(request, [e for e in victims if e not in spared], hosts)
        return victims

    def held_hosts(self, request):
        """No answer tells where a hold is."""
        names = sa.select(providers.c.name).where(
            providers.c.id == waiters.c.host_id, waiters.c.consumer.in_(request.uuids)
        )
        return self.database.read(lambda connection: connection.scalars(names).all())

    def cancel(self):
        waiting = [each.request for each in self.model.holds]
        if request := self.pick(waiting, waiting, self.preempting):
            self.delete(self.pick(request.uuids))

    def release(self):
        if consumer := self.pick(self.victims(), self.victims(), self.model.consumers.values()):
            self.delete(consumer.uuid)

    def delete(self, uuid):
        model, hold = self.model, self.model.hold_of(uuid)
        is_known = uuid in model.consumers or hold
        self.api.delete(f"/allocations/{uuid}", expect=204 if is_known else 404)
        if not model.consumers.pop(uuid, None) and hold:
            self.seen["a hold is cancelled"] += 1
            model.holds.remove(hold)
            model.cancelled.append(hold)
            if hold.ready_at <= model.now:
                model.advance(model.now)
                expiry.sweep(self.database)

    def renew(self):
        if own := self.pick(self.victims(), [e for e in self.model.consumers.values() if e.ttl]):
            body = self.pick([{}, {"ttl": self.pick(TTLS)}])
            self.seen[f"a renewal, under notice: {own.has_notice}"] += 1
            expect = 409 if own.has_notice else 200
            self.api.post(f"/consumers/{own.uuid}/renew", body, expect=expect)
            if not own.has_notice:
                own.ttl = body.get("ttl", own.ttl)
                own.ends_at = self.model.now + own.ttl

    def put(self):
        """Take all that is free of an inventory or one more, mostly where there is a hold."""
        model, held = self.model, [key for each in self.model.holds for key in each.amounts]
        own = self.pick([None], [None], self.victims(), self.victims(), model.consumers.values())
        awaited = [key for key in held if own and own.amounts[key]]
        key = host, kind = self.pick(*[awaited] * 9, held, held, held, sorted(model.totals))
        waiting = [e for hold in model.holds for e in hold.request.uuids]
        new = self.pick(*[[next(self.uuids)]] * 5, [e for e in waiting if e not in model.consumers])
        old, free = own.amounts if own else Counter(), model.free()[key]
        amount = max(1, self.pick([1, old[key] + free, old[key] + free + 1, old[key] + free + 1]))
        project = self.pick(*[[own.project]] * 3, PROJECTS) if own else PROJECTS[1]
        more = Counter({kind: amount}) - by_class(old if own and own.project == project else {})
        bound = model.passed_bound(project, more, preemptible=bool(own and own.preemptible))
        fits = amount <= old[key] + free
        if not fits and amount <= old[key] + model.totals[key] - model.used()[key]:
            self.seen["a PUT wants held room"] += 1
        uuid, generation = (own.uuid, own.generation) if own else (new, None)
        expect = 204 if fits and not bound else 409
        allocations = {host: {kind: amount}}
        self.api.claim(uuid, allocations, generation=generation, project=project, expect=expect)
        if expect == 204 and own:
            own.amounts, own.project = Counter({key: amount}), project
            own.generation += 1
        elif expect == 204:
            model.consumers[uuid] = Consumer(uuid, project, Counter({key: amount}))

    def wait(self):
        """Go to one of the next deadlines. A request may come before the sweeper does."""
        model, holds = self.model, set(self.model.holds)
        if not (deadline := self.pick(model.deadlines()[:2], [e.ready_at for e in holds])):
            return
        deadline = max(deadline, model.deadlines()[0])
        let_time_pass(self.database, deadline - model.now)
        model.advance(deadline)
        self.seen["a hold lapses"] += len(holds - set(model.holds))
        self.pick([self.lend, self.preempt, self.ask_for_a_sure_hold, lambda: None])()
        expiry.sweep(self.database)

    def ask_for_a_sure_hold(self):
        if hold := self.pick([each for each in self.model.holds if each.is_sure]):
            self.ask(hold.request)

    def bound(self):
        """Set bounds near what is in use, where they make a difference."""
        model, project, method = self.model, self.pick(PROJECTS), self.pick(["PUT", "PATCH"])
        body = {}
        for name, own in ("limits", model.limits), ("borrow", model.borrow):
            use = {k: model.use(project, k, borrowed=name == "borrow") for k in STOCK}
            kinds = self.chance.sample(list(STOCK), self.chance.randint(0, 2))
            body[name] = {k: max(0, use[k] + self.pick([-1, 2, 4, 8, 12])) for k in kinds}
            own[project] = (own[project] if method == "PATCH" else {}) | body[name]
        self.api.request(method, f"/quotas/{project}", body, expect=200)

    def alter_host(self):
        model = self.model
        host = self.pick(sorted(model.disabled), [e for own in model.holds for e in own.hosts])
        if not host:
            return
        if host in model.disabled or self.pick([True, False]):
            self.api.set_enabled(host, host in model.disabled)
            model.disabled ^= {host}
        else:
            stock = STOCK | {"VCPU": self.pick([3, 5, 7])}
            self.api.replace(host, "inventories", {k: {"total": n} for k, n in stock.items()})
            model.totals[host, "VCPU"] = stock["VCPU"]
        for each in model.holds:
            each.is_sure &= host not in each.hosts

    @invariant()
    def the_consumers_are_the_models(self):
        assert {
            each["uuid"]: (self.api.by_name(each), each["preemptible"], bool(each["notice"]))
            for each in self.api.get("/consumers").json["consumers"]
        } == {
            uuid: (
                {host: by_class(e.amounts) for host, _ in e.amounts},
                e.preemptible,
                e.has_notice,
            )
            for uuid, e in self.model.consumers.items()
        }

    @invariant()
    def the_inventories_are_the_models(self):
        used, set_aside = self.model.used(), self.model.set_aside()
        assert {
            (tree["name"], kind): (each["used"], each["booked"])
            for tree in self.api.get("/trees").json["trees"]
            for kind, each in tree["providers"][0]["inventories"].items()
        } == {key: (used[key], set_aside[key]) for key in self.model.totals}

    @invariant()
    def the_quotas_are_the_models(self):
        model = self.model
        assert self.api.get("/quotas").json["quotas"] == [
            {
                "project_id": each,
                "limits": model.limits[each],
                "used": {k: model.use(each, k, borrowed=False) for k in model.limits[each]},
                "borrow": model.borrow[each],
                "borrowed": {k: model.use(each, k, borrowed=True) for k in model.borrow[each]},
            }
            for each in sorted(PROJECTS)
            if model.limits[each] or model.borrow[each]
        ]

    @invariant()
    def a_dry_run_finds_the_best_victims(self):
        request = self.new_request(6, counts=[1])
        least = 0 if self.model.fits(request) else self.model.least_cost(request)
        body = schedule_body(request.resources, preempt=True)
        placements = self.api.post("/schedule", body, expect=200).json["placements"]
        assert bool(placements) == (least is not None)
        if placements:
            self.judged(request, placements[0], hosts_of(placements[:1]), least)

    def teardown(self):
        assert self.database.read(verify.find_differences) == []


def test_preemption_follows_the_model(api, database):
    seen = Counter()

    run_state_machine_as_test(
        seed(1)(lambda: Loans(api, database, seen)),
        settings=settings(
            max_examples=10 * EFFORT,
            stateful_step_count=40,
            database=None,
            deadline=None,
            phases=[Phase.generate],  # seeds do not shrink, and trying takes minutes
            suppress_health_check=list(HealthCheck),
        ),
    )

    print(*sorted(seen.items()), sep="\n")  # for `pytest -s`, when the weights are changed
    assert seen["a hold is claimed"] and seen["refused by a borrow"]


def test_a_hold_that_is_replaced_counts_on_its_own_victims_again(api):
    for name in "abcd":
        api.provider(name, VCPU=4)
        lend(api, {"VCPU": 4}, f"on {name}", name)
    gang = {"VCPU": 4}, ["one", "two"]
    assert preempt(api, *gang)["victims"] == uuids("on c", "on d")
    api.set_enabled("d", False)

    assert preempt(api, *gang)["victims"] == uuids("on b", "on c")
