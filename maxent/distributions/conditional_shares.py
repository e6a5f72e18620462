"""Tell a table of shares within each row from a joint one.

Read as joint, it would make its rows equally common.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from maxent.data.cells import group_codes
from maxent.data.levels import as_labels
from maxent.errors import listing
from maxent.linalg import Array

# Shares that were rounded to two places, and percentages with a decimal, add up to within these.
_SLACK = {1: 0.025, 100: 0.25}
_SLACK_OF_WHOLE_PERCENTAGES = {100: 2.0}
# Two groups of 100 are as often counts.
_FEWEST_HUNDREDS = 3


def refuse_conditional_shares(
    cells: Sequence[Any], amounts: Array, names: list[str], is_by_first: bool = False
) -> None:
    """Shares within the levels of every variable are no fault, since all margins are uniform.

    Nor are those within the first, if each of its levels is a problem of its own.
    """
    if len(names) < 2:
        return
    are_whole = (amounts % 1 == 0).all()
    if are_whole and (amounts.max() > 100 or amounts.sum() < 100 * (_FEWEST_HUNDREDS - 0.5)):
        return
    labels = list(map(as_labels, zip(*cells, strict=True)))
    axes = range(len(names))
    alone = [(axis,) for axis in axes]
    all_but_one = [tuple(other for other in axes if other != axis) for axis in axes]
    for whole, slack in (_SLACK_OF_WHOLE_PERCENTAGES if are_whole else _SLACK).items():
        found = [
            given
            for given in alone + all_but_one
            if _each_adds_up([labels[axis] for axis in given], amounts, whole, slack)
        ]
        meant = alone[:1] if is_by_first else alone
        if found and not set(meant) <= set(found) and np.ptp(amounts):
            raise ValueError(
                f"The table for {listing(names)} adds up to {whole} within each "
                f"{listing(repr(names[axis]) for axis in found[0])}, so it does not say how common "
                "those are. Multiply by their shares, even if those are equal."
            )


def _each_adds_up(labels: list[Array], amounts: Array, whole: int, slack: float) -> bool:
    sums = np.bincount(group_codes(labels, len(amounts)), amounts)
    return len(sums) > 1 and bool((np.abs(sums - whole) <= slack).all())
