"""The conditions of a request in words, for explanations."""

from placement.model.queries import Group, NameFilter


def group(asked: Group) -> str:
    """Return what the group asks, as a phrase that can follow "a provider"."""
    amounts = " and ".join(f"{amount} {name}" for name, amount in asked.resources)
    phrases = [
        *([f"with room for {amounts}"] if amounts else []),
        *_filter(asked.traits, "with", "without"),
        *_filter(asked.aggregates, "in aggregate", "outside aggregate"),
        *([f"in the tree of {asked.in_tree}"] if asked.in_tree else []),
    ]
    return ", ".join(phrases)


def _filter(names: NameFilter, required: str, forbidden: str) -> list[str]:
    phrases = [f"{required} {' or '.join(sorted(any_of))}" for any_of in names.required]
    return phrases + (
        [f"{forbidden} {' or '.join(sorted(names.forbidden))}"] if names.forbidden else []
    )
