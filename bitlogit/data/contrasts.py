"""Which dummies each term of a model gets, so that no term repeats what earlier ones span.

The rule is patsy's. A term with text variables spans one space for each subset of them, with the baselines
left out. It takes those that no earlier term with the same numeric variables has, and joins what it can.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from itertools import combinations

Coding = dict[int, bool]
"""The text variables in a run of columns, and whether each has a dummy for its baseline too."""


def choose_codings(terms: Sequence[tuple[int, ...]], text: Set[int], intercept: bool) -> list[list[Coding]]:
    """Each term's codings. A term lists its variables by number, and `text` says which have levels."""
    spanned: defaultdict[frozenset[int], set[frozenset[int]]] = defaultdict(set)
    if intercept:
        spanned[frozenset()].add(frozenset())
    codings = []
    for term in terms:
        taken = spanned[frozenset(term) - text]
        fresh = [subset for subset in _subsets([v for v in term if v in text]) if subset not in taken]
        taken.update(fresh)
        codings.append(_joined([dict.fromkeys(subset, False) for subset in fresh]))
    return codings


def _subsets(variables: list[int]) -> Iterator[frozenset[int]]:
    for size in range(len(variables) + 1):
        yield from map(frozenset, combinations(variables, size))


def _joined(codings: list[Coding]) -> list[Coding]:
    """A space, and that space times a variable without its baseline, make the space times all its levels."""
    for short, long in combinations(codings, 2):
        if len(long) == len(short) + 1 and short.items() <= long.items():
            (extra,) = long.keys() - short.keys()
            return _joined([short | {extra: True} if c is long else c for c in codings if c is not short])
    return codings
