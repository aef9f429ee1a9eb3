"""The topology."""

from placement.api.reference.descriptions import Answer, Area
from placement.api.reference.json_schema import CLASS, array, count, keyed, record, text
from placement.api.routes import topology
from placement.model.descriptions.topology import MOST_LEVELS

area = Area(
    "Topology",
    "The topology says which hosts lie in which racks, blocks or switches. A *domain* is one of "
    "those, and is written as its path from the top: `b1`, or `b1/r1`. Schedule requests and "
    "reservations go by it. Domains are no aggregates, and a candidates query knows nothing of "
    "them.",
    meanings={
        "levels": f"The names of up to {MOST_LEVELS} levels, the widest first.",
        "domains": "Those of the lowest level. Their order is that of a gang's placements.",
        "path": "One name for each level, without a slash. It need be unique only in its parent.",
        "hosts": "A host list as pdsh and Slurm write it. The hosts need not exist yet, and each "
        "can be in only one lowest domain.",
    },
)

_LEVELS = array(text("block"))
_TOPOLOGY = record(
    levels=_LEVELS, domains=array(record(path=array(text("b1")), hosts=text("compute-[1-2]")))
)
_SUMS = {"capacity": 64, "used": 4, "booked": 0, "free": 60, "available": 60}
_USAGE = record(
    domain=text("b1"),
    level=text("block"),
    hosts=count(4),
    unknown_hosts=count(0),
    resources=keyed(CLASS, record(**{key: count(each) for key, each in _SUMS.items()})),
)

area.describe(
    topology.show_topology,
    Answer(200, "The topology. Without one, both lists are empty.", _TOPOLOGY),
)
area.describe(
    topology.replace_topology,
    Answer(200, "The topology.", _TOPOLOGY),
    notes="Two empty lists remove it. No claim or booking moves. A maintenance window of a domain "
    "gets that domain's new hosts.",
    example={
        "levels": ["block", "rack"],
        "domains": [
            {"path": ["b1", "r1"], "hosts": "compute-[1-2]"},
            {"path": ["b1", "r2"], "hosts": "compute-[3-4]"},
        ],
    },
)
area.describe(
    topology.show_topology_usage,
    Answer(
        200,
        "The usage.",
        record(levels=_LEVELS, domains=array(_USAGE), hosts_in_no_domain=count(3)),
    ),
    meanings={
        "domains": "Those of every level, each before the ones beneath it.",
        "domain": "Its path.",
        "level": "The name of its level.",
        "hosts": "How many of its hosts exist. Sharing providers do not count.",
        "unknown_hosts": "How many of the names that it lists no root has.",
        "resources": "The sums over its hosts, by resource class.",
        "free": "What is neither allocated nor booked, whatever the providers' states.",
        "available": "The part of `free` that `/schedule` could give now.",
        "hosts_in_no_domain": "How many hosts the topology lacks. Sharing providers do not count.",
    },
)
