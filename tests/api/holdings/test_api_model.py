"""Any sequence of writes, beside a model of the books that is too simple to be wrong."""

import dataclasses
from collections import Counter

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from placement.service import verify
from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.moves import IMMOVABLE, cancel, finish
from tests.support.calls.scheduling import NO_FIT, schedule_body
from tests.support.oracles.effort import EFFORT
from tests.support.storage import databases

FROZEN = "FPGA_CONTEXT"
NAMES = st.sampled_from("abcd")
CONSUMERS = st.sampled_from("xyz")
CLASSES = st.sampled_from(["VCPU", FROZEN])
AMOUNTS = st.integers(1, 3)
PROJECTS = st.sampled_from(["project", "other"])
TRAITS = st.sets(st.sampled_from(["HW_CPU_X86_AVX", "HW_CPU_X86_SSE"]))


@dataclasses.dataclass
class Provider:
    parent: str | None
    totals: dict = dataclasses.field(default_factory=dict)
    traits: set = dataclasses.field(default_factory=set)
    enabled: bool = True


def at(name, part=""):
    return f"/resource_providers/{uuid_of(name)}{part}"


def by_class(amounts):
    return sum((Counter({kind: n}) for (_, kind), n in amounts.items()), Counter())


def status(success, refusals):
    """The first refusal whose condition holds, or else success."""
    return next((code for code, applies in refusals if applies), success)


class Books(RuleBasedStateMachine):
    def __init__(self, api, database):
        super().__init__()
        database.write(databases.wipe)
        self.api, self.database = api, database
        self.providers = {}
        self.held = {}  # by consumer: amounts by provider and class
        self.generations = Counter()
        self.projects, self.limits = {}, {}  # by consumer, and by project and then class
        self.history = []  # the consumer, its project, its amounts by class, and what ended it

    def lineage(self, name):
        return [name, *self.lineage(self.providers[name].parent)] if name in self.providers else []

    def tree(self, root):
        return {name for name in self.providers if self.lineage(name)[-1] == root}

    def used(self):
        return sum(self.held.values(), Counter())

    def free(self, name, resource_class):
        is_offered = all(self.providers[each].enabled for each in self.lineage(name))
        total = self.providers[name].totals.get(resource_class, 0)
        return max(0, total - self.used()[name, resource_class]) if is_offered else 0

    def use_of(self, project):
        own = (held for who, held in self.held.items() if self.projects[who] == project)
        return by_class(sum(own, Counter()))

    def is_over_quota(self, consumer, project, amounts):
        now, limits = self.use_of(project), self.limits.get(project, {})
        own = self.held.get(consumer, {}) if self.projects.get(consumer) == project else {}
        then = now - by_class(own) + amounts
        return any(then[kind] > max(most, now[kind]) for kind, most in limits.items())

    def hold(self, consumer, amounts, project=None, ended_by=None):
        old, owner = self.held.get(consumer), self.projects.get(consumer)
        self.projects[consumer] = project or owner
        if old and (old, owner) != (amounts, self.projects[consumer]):
            cause = ended_by or ("change" if amounts else "release")
            for root in sorted({self.lineage(name)[-1] for name, _ in old}):
                on_it = {key: n for key, n in old.items() if key[0] in self.tree(root)}
                self.history.append((uuid_of(consumer), owner, root, by_class(on_it), cause))
        self.held[consumer] = Counter(amounts)
        self.generations[consumer] += 1
        if not amounts:
            del self.held[consumer], self.generations[consumer]

    @initialize()
    def start(self):
        for name, parent in (("a", None), ("b", "a"), ("c", None)):
            self.create(name, parent)
            self.stock(name, {"VCPU": 3, FROZEN: 2})
        self.limit("project", {"VCPU": 4})

    @rule(name=NAMES, parent=st.none() | NAMES)
    def create(self, name, parent):
        is_orphan = parent is not None and (parent == name or parent not in self.providers)
        expect = status(200, [(400, is_orphan), (409, name in self.providers)])
        body = {
            "name": name,
            "uuid": uuid_of(name),
            "parent_provider_uuid": parent and uuid_of(parent),
        }
        self.api.post("/resource_providers", body, expect=expect)
        if expect == 200:
            self.api.names[uuid_of(name)], self.providers[name] = name, Provider(parent)

    @rule(name=NAMES, parent=st.none() | NAMES)
    def move(self, name, parent):
        is_wrong = parent is not None and (
            parent not in self.providers or name in self.lineage(parent)
        )
        expect = status(200, [(404, name not in self.providers), (400, is_wrong)])
        body = {"name": name, "parent_provider_uuid": parent and uuid_of(parent)}
        self.api.put(at(name), body, expect=expect)
        if expect == 200:
            self.providers[name].parent = parent

    @rule(name=NAMES)
    def delete(self, name):
        is_needed = any(each.parent == name for each in self.providers.values())
        is_needed |= any(holder == name for holder, _ in self.used())
        expect = status(204, [(404, name not in self.providers), (409, is_needed)])
        self.api.delete(at(name), expect=expect)
        if expect == 204:
            del self.providers[name]

    @rule(name=NAMES, force=st.booleans())
    def retire(self, name, force):
        tree = self.tree(name)
        holders = [who for who, held in self.held.items() if any(p in tree for p, _ in held)]
        refusals = [
            (404, name not in self.providers),
            (400, not tree),
            (409, holders and not force),
        ]
        expect = status(200, refusals)
        self.api.delete(f"/trees/{uuid_of(name)}?force={force}", expect=expect)
        if expect == 200:
            for who in holders:
                rest = {key: n for key, n in self.held[who].items() if key[0] not in tree}
                self.hold(who, rest, ended_by="retire")
            self.providers = {each: p for each, p in self.providers.items() if each not in tree}

    @rule(name=NAMES, totals=st.dictionaries(CLASSES, st.integers(1, 5)))
    def stock(self, name, totals):
        if name in self.providers:
            drops_one_in_use = any(p == name and kind not in totals for p, kind in self.used())
            inventories = {kind: {"total": total} for kind, total in totals.items()}
            self.api.replace(
                name, "inventories", inventories, expect=409 if drops_one_in_use else 200
            )
            if not drops_one_in_use:
                self.providers[name].totals = totals

    @rule(name=NAMES, traits=TRAITS)
    def label(self, name, traits):
        if name in self.providers:
            is_frozen = self.used()[name, FROZEN] and traits != self.providers[name].traits
            self.api.replace(name, "traits", sorted(traits), expect=409 if is_frozen else 200)
            if not is_frozen:
                self.providers[name].traits = traits

    @rule(name=NAMES, enabled=st.booleans())
    def switch(self, name, enabled):
        if name in self.providers:
            self.api.set_enabled(name, enabled)
            self.providers[name].enabled = enabled

    @rule(
        consumer=CONSUMERS,
        wanted=st.dictionaries(st.tuples(NAMES, CLASSES), AMOUNTS, max_size=2),
        is_stale=st.sampled_from([False] * 4 + [True]),
        project=PROJECTS,
    )
    def claim(self, consumer, wanted, is_stale, project):
        wanted = {key: amount for key, amount in wanted.items() if key[0] in self.providers}
        before, used, allocations = self.held.get(consumer, Counter()), self.used(), {}
        fits = not self.is_over_quota(consumer, project, by_class(wanted))
        for (name, kind), amount in wanted.items():
            allocations.setdefault(name, {})[kind] = amount
            more = amount - before[name, kind]
            fits &= more <= 0 or used[name, kind] + more <= self.providers[name].totals.get(kind, 0)
        generation = 99 if is_stale else self.generations[consumer] or None
        expect = 204 if fits and not is_stale else 409
        self.api.claim(consumer, allocations, generation=generation, project=project, expect=expect)
        if expect == 204:
            self.hold(consumer, wanted, project)

    @rule(consumer=CONSUMERS)
    def release(self, consumer):
        self.api.delete(
            f"/allocations/{uuid_of(consumer)}", expect=204 if consumer in self.held else 404
        )
        self.hold(consumer, {})

    @rule(consumer=CONSUMERS, kind=CLASSES, amount=st.integers(1, 6))
    def schedule(self, consumer, kind, amount):
        if consumer in self.held:
            return
        rooms = {
            root: sum(self.free(each, kind) for each in self.tree(root)) for root in self.providers
        }
        fits = any(room >= amount for room in rooms.values())
        fits &= not self.is_over_quota(consumer, "project", Counter({kind: amount}))
        body = schedule_body({kind: amount}, [consumer])
        answer = self.api.post("/schedule", body, expect=200 if fits else 409).json
        if fits:
            (placement,) = answer["placements"]
            shares = {name: each[kind] for name, each in self.api.by_name(placement).items()}
            assert sum(shares.values()) == amount
            assert shares.keys() <= self.tree(placement["host"]["name"])
            assert all(share <= self.free(name, kind) for name, share in shares.items())
            self.hold(consumer, {(name, kind): share for name, share in shares.items()}, "project")

    @precondition(lambda self: self.held)
    @rule(data=st.data(), is_finished=st.booleans())
    def relocate(self, data, is_finished):
        """Whether it finds a place is left to the model of plans. Here the books must follow."""
        consumer = data.draw(st.sampled_from(sorted(self.held)))
        old, answer = self.held[consumer], self.api.post(f"/consumers/{uuid_of(consumer)}/move")
        if answer.status_code != 200:
            assert error_of(answer)["code"] in (NO_FIT, IMMOVABLE)
            return
        placement = answer.json["placement"]
        given, tree = self.api.by_name(placement), self.tree(placement["host"]["name"])
        new = Counter({(name, kind): n for name, own in given.items() for kind, n in own.items()})
        assert by_class(new) == by_class(old)
        assert given.keys() <= tree - {name for name, _ in old}
        assert all(amount <= self.free(*key) for key, amount in new.items())
        self.hold(consumer, old + new)
        (finish if is_finished else cancel)(self.api, consumer)
        self.hold(consumer, new if is_finished else old)

    @rule(project=PROJECTS, limits=st.dictionaries(CLASSES, st.integers(0, 4)))
    def limit(self, project, limits):
        self.api.put(f"/quotas/{project}", {"limits": limits}, expect=200)
        self.limits[project] = limits

    @rule(kind=CLASSES, amount=AMOUNTS, traits=TRAITS)
    def search(self, kind, amount, traits):
        query = f"resources1={kind}:{amount}" + "".join(f"&required1={each}" for each in traits)
        assert sorted(name for offer in self.api.offers(query) for name in offer) == [
            name
            for name, provider in sorted(self.providers.items())
            if self.free(name, kind) >= amount and traits <= provider.traits
        ]

    @invariant()
    def the_fleet_is_the_model(self):
        found, used = {}, Counter()
        for tree in self.api.get("/trees").json["trees"]:
            for each in tree["providers"]:
                assert self.lineage(each["name"])[-1] == tree["name"]
                stock = each["inventories"].items()
                used += {(each["name"], kind): fields["used"] for kind, fields in stock}
                found[each["name"]] = Provider(
                    self.api.names.get(each["parent_provider_uuid"]),
                    {kind: fields["total"] for kind, fields in stock},
                    set(each["traits"]),
                    each["status"]["enabled"],
                )
        assert (found, used) == (self.providers, self.used())

    @invariant()
    def the_quotas_and_the_history_are_the_models(self):
        assert self.api.get("/quotas").json["quotas"] == [
            {"project_id": each, "limits": own, "used": {k: self.use_of(each)[k] for k in own}}
            | {"borrow": {}, "borrowed": {}}
            for each, own in sorted(self.limits.items())
            if own
        ]
        keys = ("consumer", "project_id", "host", "resources", "ended_by")
        found = self.api.get("/history/claims?limit=1000").json["claims"]
        found = [tuple(each[key] for key in keys) for each in found]
        # A retirement ends several consumers' claims at once, so only each one's own are in order.
        assert sorted(found, key=lambda e: e[0]) == sorted(self.history, key=lambda e: e[0])

    def teardown(self):
        assert self.database.read(verify.find_differences) == []


def test_the_api_follows_the_model(api, database):
    run_state_machine_as_test(
        seed(1)(lambda: Books(api, database)),
        settings=settings(
            max_examples=6 * EFFORT,
            stateful_step_count=40,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
