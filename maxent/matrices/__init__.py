"""Feature matrices, read in row blocks on threads and never copied whole."""

from maxent.matrices.codes import Codes
from maxent.matrices.columns import Columns, NonFiniteError, describe, require_finite
from maxent.matrices.dense import Dense
from maxent.matrices.lazy import is_lazy, lookup, rowwise, summed
from maxent.matrices.matrix import (
    EPS,
    Array,
    Index,
    Matrix,
    as_dense,
    row_blocks,
    spread_sample,
    triangle,
)
from maxent.matrices.sparse import Sparse
from maxent.matrices.stack import Stack
from maxent.matrices.threads import collect, parallel, total
from maxent.matrices.views import (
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
