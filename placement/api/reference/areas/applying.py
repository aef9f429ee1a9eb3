"""Applying a description of the fleet."""

from placement.api.reference.areas import inventories, pools, topology
from placement.api.reference.descriptions import Answer, Area
from placement.api.reference.json_schema import array, choice, nullable, record, text
from placement.api.routes import applying
from placement.model import errors
from placement.model.descriptions.applying import Action

area = Area(
    "Applying a fleet",
    "The route behind `placement apply`. Providers are matched by name. Whatever the request "
    "leaves out stays as it is, be it a pool, a provider or a part of one. So does what a "
    "host's agent reports: its totals, traits, CPU ids and exports. Within a part, it removes only "
    "what this route has set before, and leaves what others have set.",
    meanings={
        **topology.area.meanings,
        **inventories.area.meanings,
        **pools.area.meanings,
        "dry_run": "Do it all, give the answer, and roll it back.",
        "prune": "Also remove what others have set, within the pools and parts that are given.",
        "pools": "By name.",
        "topology": "The body of `PUT /topology`. It replaces the whole map, whoever has set it.",
        "trees": "Each has a `name` or `hosts`.",
        "name": "The name. In a descendant's, `$host` is the root's name and `$$` a dollar sign. "
        "Under `hosts`, one that names no host gets `$host:` before it.",
        "uuid": "For a new provider. By default it derives from the name, as the agent's does.",
        "descendants": "The providers below the root, parents first.",
        "parent": "The index of an earlier descendant. By default the parent is the root.",
        "inventories": "The provider's inventories. Custom classes are created as needed.",
        "traits": "The provider's traits. Custom ones are created as needed.",
        "aggregates": "The provider's aggregates. Its pool's need not be listed.",
        "cpus": "The provider's CPU ids.",
        "reserved": "The amount, or the CPU ids, that are never given out.",
        "status": "The provider's own status.",
        "enabled": "False withholds the provider and all beneath it. True takes back only the "
        "reasons that this route gave.",
        "reason": "Why, for people.",
        "disabled_for": "Several reasons, instead of `reason`.",
        "changes": "What differed. Nothing else was written.",
        "overruled": "What the request says of a provider, and its agent's report contradicts.",
        "left": "What others have set and was left, as the changes that `prune` would make.",
        "action": "Whether it is new.",
        "kind": "What changed.",
        "host": "The name of a provider's root.",
        "details": "The differences, for people to read.",
    },
)

CHANGE = record(
    action=choice(*map(str, Action)),
    kind=choice("provider", "pool", "topology", "trait", "resource class"),
    name=text("compute-1:numa0"),
    host=nullable(text("compute-1")),
    details=array(text("PCPU: (none) -> 8")),
)

area.describe(
    applying.apply_fleet,
    Answer(
        200,
        "The changes.",
        record(changes=array(CHANGE), overruled=array(CHANGE), left=array(CHANGE)),
    ),
    notes="The rules and errors of the single routes all apply. An error's `detail` starts with "
    "the place in the body, such as `trees.0.descendants.1.traits`.",
    errors={
        errors.NotACapability: "A new trait is named as a state.",
        errors.Conflict: "A provider exists with another uuid, or CPU ids would not add up.",
        errors.DuplicateProvider: "Another provider has the uuid.",
        errors.InventoryInUse: "An inventory that would go has allocations.",
        errors.TraitsInUse: "The traits of a claimed slot would change.",
        errors.TraitFlapping: "A trait has come and gone too often.",
        errors.CpusInUse: "A claimed CPU would go, or become reserved.",
        errors.PoolConflict: "A host is in another pool.",
    },
    example={
        "pools": {"batch": {"hosts": "batch-[1-2]", "cpu_manager_policy": "static"}},
        "trees": [
            {
                "hosts": "batch-[1-2]",
                "descendants": [
                    {
                        "name": "$host:numa0",
                        "inventories": {"PCPU": {"total": 8}},
                        "traits": ["HW_NUMA_ROOT"],
                    }
                ],
            }
        ],
    },
)
