"""What a pyarrow table needs before its columns read as those of the frame it was made from."""

import json
from functools import lru_cache
from typing import Any


def as_declared(table: Any, name: Any, column: Any) -> Any:
    """A dictionary that was a pandas categorical, marked so that it keeps its levels' order."""
    import pyarrow as pa

    kind = column.type
    if not pa.types.is_dictionary(kind) or kind.ordered:
        return column
    if name not in _categoricals((table.schema.metadata or {}).get(b"pandas", b"{}")):
        return column
    return column.cast(pa.dictionary(kind.index_type, kind.value_type, ordered=True))


@lru_cache(1)
def _categoricals(record: bytes) -> set[str]:
    """Each column of a wide table asks."""
    columns = json.loads(record).get("columns", ())
    return {own["field_name"] for own in columns if own["pandas_type"] == "categorical"}


def without_views(table: Any) -> Any:
    """pyarrow cannot take rows of a column of string views, which polars may hand over."""
    import pyarrow as pa

    for position, kind in enumerate(table.schema.types):
        if str(kind) == "string_view":
            text = table.column(position).cast(pa.large_string())
            table = table.set_column(position, table.column_names[position], text)
    return table
