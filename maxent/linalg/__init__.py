"""Feature matrices, read in row blocks on threads and never copied whole."""

from maxent.linalg.codes import Codes
from maxent.linalg.columns import Columns, NonFiniteError, describe, require_finite
from maxent.linalg.dense import Dense
from maxent.linalg.lazy import is_lazy, lookup, rowwise, summed
from maxent.linalg.matrix import (
    EPS,
    Array,
    Index,
    Matrix,
    as_dense,
    row_blocks,
    spread_sample,
    triangle,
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
    "Array",
    "Centred",
    "Codes",
    "Columns",
    "Dense",
    "Index",
    "Matrix",
    "NonFiniteError",
    "Sparse",
    "Stack",
    "View",
    "WithIntercept",
    "as_dense",
    "collect",
    "column_sums",
    "describe",
    "gather",
    "is_lazy",
    "is_small",
    "lookup",
    "moments",
    "parallel",
    "products",
    "require_finite",
    "row_blocks",
    "rowwise",
    "select",
    "settle",
    "spread_sample",
    "summed",
    "total",
    "triangle",
    "wrap",
]
