"""Parts of a request, in words."""

from placement.model.queries import Group, NameFilter


def group(asked: Group) -> str:
    """A phrase that can follow "a provider"."""
    amounts = " and ".join(f"{amount} {name}" for name, amount in asked.resources)
    phrases = [
        *([f"with room for {amounts}"] if amounts else []),
        *_filter(asked.traits, "with", "without"),
        *_filter(asked.aggregates, "in aggregate", "outside aggregate"),
        *([f"in the tree of {asked.in_tree}"] if asked.in_tree else []),
    ]
    return ", ".join(phrases)


def _filter(wish: NameFilter, wanted: str, forbidden: str) -> list[str]:
    phrases = [f"{wanted} {' or '.join(sorted(choice))}" for choice in wish.required]
    return phrases + (
        [f"{forbidden} {' or '.join(sorted(wish.forbidden))}"] if wish.forbidden else []
    )
