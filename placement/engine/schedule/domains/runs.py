"""Counting and summing within runs. A *run* is the equal numbers in a rising array of groups."""

import numpy as np

from placement.model.search.host_table import Ints


def positions(groups: Ints) -> Ints:
    """Return each item's position in its run."""
    return np.arange(len(groups)) - groups.searchsorted(groups)


def sums_before(amounts: Ints, groups: Ints) -> Ints:
    """Return for each item the sum of those before it in its run (segmented prefix sums)."""
    before = amounts.cumsum() - amounts
    in_run: Ints = before - before[groups.searchsorted(groups)]
    return in_run


def cut(amounts: Ints, groups: Ints, most: Ints | int) -> Ints:
    """Return the first amounts of each run, as far as they add up to `most`."""
    kept: Ints = np.clip(most - sums_before(amounts, groups), 0, amounts)
    return kept
