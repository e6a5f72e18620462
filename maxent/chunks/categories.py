"""Sort categories of numbers that Dask lists in the order in which it meets them.

Parquet stores no order for them, and pandas reads them back as plain numbers. Dask makes them
categories again, so that the first row of a file would choose the reference.
"""

from typing import Any

from maxent.linalg import Rows


def with_sorted_codes(rows: Rows[Any], table: Any) -> Rows[Any]:
    """`rows` are the parts of a Dask frame or Series. Categories that Dask knows are left alone."""
    if table.ndim == 1:
        return rows.map(_sorted) if _has_unknown_categories(table) else rows
    categorical = (name for name, kind in table.dtypes.items() if kind.name == "category")
    unknown = [name for name in categorical if _has_unknown_categories(table[name])]
    return rows.map(_sorted_columns, unknown) if unknown else rows


def _has_unknown_categories(column: Any) -> bool:
    from dask.dataframe.utils import has_known_categories

    return column.dtype.name == "category" and not has_known_categories(column)


def _sorted(column: Any) -> Any:
    is_unordered = column.dtype.name == "category" and not column.cat.ordered
    if not is_unordered or column.cat.categories.dtype.kind not in "biuf":
        return column
    return column.cat.reorder_categories(column.cat.categories.sort_values())


def _sorted_columns(frame: Any, names: list[Any]) -> Any:
    frame = frame.copy(deep=False)
    for name in names:
        frame[name] = _sorted(frame[name])
    return frame
