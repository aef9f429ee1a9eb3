"""An explanation, which is both an answer and a part of an error."""

from placement.api.reference.json_schema import array, count, flag, nullable, record, text

_CONSTRAINT = text("one provider with room for 4 PCPU")
EXPLANATION = record(
    fits=flag(False),
    steps=array(record(constraint=_CONSTRAINT, hosts_left=count(0))),
    blocked_by=nullable(_CONSTRAINT),
    ever_fits=flag(True),
    near_misses=array(text("host7 has 5 PCPU free, but at most 3 on one NUMA node; 4 wanted")),
)
EXPLANATION_TERMS = {
    "explanation": "Why nothing fits.",
    "fits": "Whether the request fits now.",
    "steps": "The request's constraints, in the order in which they are applied.",
    "constraint": "In words, for people to read.",
    "hosts_left": "The hosts that meet this constraint and all before it.",
    "blocked_by": "The first constraint that leaves no host.",
    "ever_fits": "Whether it would fit with nothing allocated, and every provider enabled and up.",
    "near_misses": "What the closest hosts lack. Empty if the request fits.",
}
