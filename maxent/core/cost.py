"""What a pass and a Hessian cost, which decides the choice of preconditioner.

The figures are rough nanoseconds, fitted to timings. Only their ratios matter, and only for speed.
"""

from dataclasses import dataclass, replace

# A pass: its calls, the cumulant of one score, and one entry with what each score adds to it.
_CALLS = 8e4
_SCORE = 10
_DENSE_ENTRY = 0.45, 0.08
_SPARSE_ENTRY = 0.8, 0.6
# A pass over rows that are not in memory: the round trip to a scheduler.
_ROUND_TRIP = 3e7
# A Gram matrix: its calls, and the scaling of one entry.
_GRAM_CALLS = 1e4
_DENSE_SCALING = 0.8
_SPARSE_SCALING = 8
# The product of a pair of entries: in double precision, in single, in sparse rows made dense, and
# in the sparse product.
_DOUBLE_PAIR = 0.018
_SINGLE_PAIR = 0.011
_DENSIFIED_PAIR = 0.02
_SPARSE_PAIR = 2.0
# An entry of the Hessian, and how many of the factorisation's products take a nanosecond.
_HESSIAN_ENTRY = 6
_CHOLESKY_RATE = 80
# A Hessian with more entries than this, and than the data, is a last resort for the sake of memory.
_OUTSIZE_ENTRIES = 2e6
_OUTSIZE_PENALTY = 5
# Columns are thin if fewer than one entry in so many is stored.
_THIN = 30
# A Hessian rides along with each pass if it is this small to send, and adds this little to it.
_MOST_RIDING_PARAMETERS = 500
_MOST_RIDING_COST = 0.7


@dataclass(frozen=True)
class Cost:
    """The shape of a pass: `rows` of `entries` stored entries, each giving `scores` scores."""

    rows: int
    entries: float
    scores: int
    is_sparse: bool
    together: int = 1
    """How many rows of the matrix make one of `rows`."""
    latency: float = 0.0
    """What a pass over all the rows costs beside its arithmetic."""

    def elsewhere(self, rows: int) -> "Cost":
        """For so many rows like these that are not in memory, and may have to be read again."""
        return replace(self, rows=rows, latency=_ROUND_TRIP + rows * self.entries)

    def is_thin(self, size: int) -> bool:
        """Whether the columns of this many parameters are so empty that a sample misses many."""
        return self.is_sparse and size > _THIN * self.entries * self.scores

    @property
    def pass_time(self) -> float:
        reading, per_score = _SPARSE_ENTRY if self.is_sparse else _DENSE_ENTRY
        per_row = self.entries * (reading + per_score * self.scores) + _SCORE * self.scores
        return _CALLS + self.latency + self.rows * self.together * per_row

    def gram(self, size: int, share: float = 1.0, grams: int = 1) -> float:
        """The passes that `grams` Gram matrices on a share of the rows, and a Cholesky, cost."""
        if self.is_sparse:
            emptiness = size / self.scores / max(self.entries, 1)
            per_pair = min(_SPARSE_PAIR, _DENSIFIED_PAIR * emptiness**2)
        else:
            per_pair = _DOUBLE_PAIR if share == 1 else _SINGLE_PAIR
        scaling = _SPARSE_SCALING if self.is_sparse else _DENSE_SCALING
        per_gram = self.entries * (self.entries * per_pair + scaling)
        per_row = grams * per_gram + self.entries + _SCORE * self.scores
        time = share * self.rows * self.together * per_row
        time += _GRAM_CALLS * grams + size**2 * (_HESSIAN_ENTRY + size / _CHOLESKY_RATE)
        is_outsize = size**2 > max(self.rows * self.together * self.entries, _OUTSIZE_ENTRIES)
        return time * (_OUTSIZE_PENALTY if is_outsize else 1) / self.pass_time

    def hessian(self, size: int, has_own_pass: bool) -> float:
        """The passes that the exact Hessian costs."""
        return self.gram(size, grams=self.scores**2) + has_own_pass * self.latency / self.pass_time

    def hessian_rides_along(self, size: int) -> bool:
        return size <= _MOST_RIDING_PARAMETERS and self.hessian(size, False) < _MOST_RIDING_COST
