"""Tell new names for a frame's columns from its own names in another order."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

from maxent.data.levels import folded, plain

_WORD = re.compile(r"[^\W\d_]+")


def is_renaming(labels: Sequence[Any], names: Sequence[Any]) -> bool:
    """Whether names given for a frame's columns are new ones, and not its own in another order."""
    own = list(map(_spellings, labels))
    whole = set().union(*own)
    words = list(map(_words, labels))
    # A word that several headings share, as n in n_no and n_yes, names none of them.
    shared = Counter(chain.from_iterable(words))
    for spellings, parts, name in zip(own, words, map(_spellings, names), strict=False):
        is_anothers = not name.isdisjoint(whole) or any(shared[text] == 1 for text in name)
        if is_anothers and name.isdisjoint(spellings | parts):
            return False
    return True


def _spellings(label: Any) -> set[Any]:
    return {folded(label), folded(int(label))} if type(plain(label)) is bool else {folded(label)}


def _words(label: Any) -> set[str]:
    """Those of a heading that a pivot made from a level, such as n_yes or ("n", "yes")."""
    return set(_WORD.findall(str(label).casefold()))
