"""What a pass and a Hessian cost, which decides how the minimiser models the curvature."""

from dataclasses import dataclass

from maxent.linalg import Matrix, is_lazy


@dataclass(frozen=True)
class Work:
    """The shape of a pass: `rows` of `entries` stored entries, each giving `scores` scores."""

    rows: int
    entries: float
    scores: int
    is_sparse: bool
    together: int = 1
    """How many rows of the matrix make one of `rows`."""
    latency: float = 0.0
    """What a pass over all the rows costs beside its arithmetic."""

    @classmethod
    def of(cls, matrix: Matrix, scores: int = 1) -> "Work":
        rows, entries = matrix.shape[0], matrix.row_entries
        # Chunks cost a round trip to the scheduler, and may have to be read again.
        latency = 3e7 + rows * entries if is_lazy(matrix) else 0
        return cls(rows, entries, scores, matrix.is_sparse, latency=latency)

    def is_thin(self, size: int) -> bool:
        """Whether the columns of this many parameters are so empty that a sample misses many."""
        return self.is_sparse and size > 30 * self.entries * self.scores

    # The figures below are rough nanoseconds. Only their ratios matter, and only for speed.
    @property
    def pass_time(self) -> float:
        per_entry = 0.8 + 0.6 * self.scores if self.is_sparse else 0.45 + 0.08 * self.scores
        per_row = self.entries * per_entry + 10 * self.scores
        return 8e4 + self.latency + self.rows * self.together * per_row

    def gram_cost(self, size: int, share: float = 1.0, grams: int = 1) -> float:
        """The passes that `grams` Gram matrices on a share of the rows, and a Cholesky, cost."""
        per_pair = 0.018 if share == 1 else 0.011
        if self.is_sparse:
            per_pair = min(2.0, 0.02 * (size / self.scores / max(self.entries, 1)) ** 2)
        per_gram = self.entries * (self.entries * per_pair + (8 if self.is_sparse else 0.8))
        per_row = grams * per_gram + self.entries + 10 * self.scores
        time = share * self.rows * self.together * per_row
        time += 1e4 * grams + size**2 * (6 + size / 80)
        # A Hessian larger than the data is a last resort, for the sake of memory.
        is_outsize = size**2 > max(self.rows * self.together * self.entries, 2e6)
        return time * (5 if is_outsize else 1) / self.pass_time
