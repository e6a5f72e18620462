"""Feature matrices, read in row blocks on threads and never copied whole."""

from maxent.linalg.codes import Codes
from maxent.linalg.columns import Columns, NonFiniteError, describe, require_finite
from maxent.linalg.dense import Dense
from maxent.linalg.matrix import (
    EPS,
    TINY,
    Array,
    Index,
    Matrix,
    add_diagonal,
    as_dense,
    largest,
    row_blocks,
    spread_sample,
    stack_triangles,
    triangle,
)
from maxent.linalg.packed import group_sums, packed
from maxent.linalg.piecewise import Piecewise, Ramps
from maxent.linalg.rows import (
    InMemory,
    Rows,
    Weighted,
    as_rows,
    by_key,
    in_memory,
    placed,
    taken,
    unwrapped,
)
from maxent.linalg.sparse import Sparse
from maxent.linalg.stack import Stack
from maxent.linalg.threads import collect, parallel, total
from maxent.linalg.views import (
    Centred,
    View,
    WithIntercept,
    column_sums,
    gather,
    is_small,
    moments,
    products,
    select,
    settle,
    wrap,
)

__all__ = [
    "EPS",
    "TINY",
    "Array",
    "Centred",
    "Codes",
    "Columns",
    "Dense",
    "InMemory",
    "Index",
    "Matrix",
    "NonFiniteError",
    "Piecewise",
    "Ramps",
    "Rows",
    "Sparse",
    "Stack",
    "View",
    "Weighted",
    "WithIntercept",
    "add_diagonal",
    "as_dense",
    "as_rows",
    "by_key",
    "collect",
    "column_sums",
    "describe",
    "gather",
    "group_sums",
    "in_memory",
    "is_small",
    "largest",
    "moments",
    "packed",
    "parallel",
    "placed",
    "products",
    "require_finite",
    "row_blocks",
    "select",
    "settle",
    "spread_sample",
    "stack_triangles",
    "taken",
    "total",
    "triangle",
    "unwrapped",
    "wrap",
]
