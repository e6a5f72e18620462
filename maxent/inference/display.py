"""How a summary prints, as text and as HTML."""

import math
from html import escape
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

_PRINTED_ROWS = 200
_FORMATS = {"z": ".2f", "p": ".3g"}


def _cell(value: Any, column: str) -> str:
    if isinstance(value, str):
        return value
    return "" if math.isnan(value) else format(value, _FORMATS.get(column, ".4g"))


def _label(label: Any) -> str:
    return ": ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def _cells(table: "pd.DataFrame") -> list[list[str]]:
    head = table if len(table) <= _PRINTED_ROWS else table.iloc[:_PRINTED_ROWS]
    names = table.columns.tolist()
    by_name = zip(names, head.to_numpy().T.tolist(), strict=True)
    columns = [[_cell(value, name) for value in values] for name, values in by_name]
    cells = [["", *names]]
    cells += map(list, zip(map(_label, head.index.tolist()), *columns, strict=True))
    if len(table) > len(head):
        cells.append([f"({len(table) - len(head):,} more in .table)", *[""] * len(columns)])
    return cells


def as_text(title: str, table: "pd.DataFrame", remarks: list[str]) -> str:
    cells = _cells(table)
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = [
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in cells
    ]
    return "\n".join([title, "", *lines, "", *remarks])


def _tagged(tag: str, cells: list[str]) -> str:
    return "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)


def as_html(title: str, table: "pd.DataFrame", remarks: list[str]) -> str:
    header, *body = _cells(table)
    rows = [_tagged("th", header)]
    rows += [_tagged("th", row[:1]) + _tagged("td", row[1:]) for row in body]
    lines = "".join(f"<tr>{row}</tr>" for row in rows)
    below = "<br>".join(map(escape, remarks))
    return f"<table><caption>{escape(title)}</caption>{lines}</table><p>{below}</p>"
