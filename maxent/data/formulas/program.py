"""A factor's code, with the names that it uses and what is known of it before it runs."""

import ast
import builtins
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from maxent.data import frames
from maxent.data.formulas.continuity import is_continuous
from maxent.data.formulas.expression import Expression, placeholder, syntax_tree
from maxent.data.formulas.running import Learned, run
from maxent.data.formulas.vocabulary import (
    MARKERS,
    MULTIPLYING,
    RESERVED,
    SPELLINGS,
    VOCABULARY,
    is_rowwise,
)
from maxent.data.levels import lookalike

_TAKING_LISTS = {"isin", "map", "cut", "qcut", "digitize", "factor"}


@dataclass(frozen=True)
class _Module:
    """A module by its name, which can be pickled."""

    name: str


class Program:
    """Code, and the caller's values that it uses as they were at the fit."""

    def __init__(
        self, factor: Expression, context: Mapping[str, Any], frame: Any, lengths: set[int]
    ) -> None:
        """`lengths` are the frame's counts of rows, before and after any were dropped."""
        self._source = factor.source or placeholder(0)
        self._own = {placeholder(position) for position in range(len(factor.columns))}
        self._borrowed: dict[str, Any] = {}
        tree = syntax_tree(self._source)
        called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
        options = _options(tree)
        for node in _free_names(tree, self._own):
            if _is_callers(node.id, context, node in called):
                if node not in options:
                    _refuse_rows(node.id, context[node.id], lengths)
                self._borrowed[node.id] = _kept(context[node.id])
            elif node.id not in VOCABULARY and not hasattr(builtins, node.id):
                raise _unknown(node.id, factor, frame, node in called)
        self.is_rowwise = self._is_rowwise(tree)
        """Whether the code is known to treat each row alone, and to stay as it is."""
        self.is_continuous = self.is_rowwise and is_continuous(tree, self._resolve)
        self.can_overflow = not self.is_rowwise or any(map(self._multiplies, ast.walk(tree)))
        self.only_marks = self._only_marks(tree)
        """Whether the code is C(column, ...) or the like."""

    def _names(self) -> dict[str, Any]:
        return VOCABULARY | {
            name: import_module(value.name) if isinstance(value, _Module) else value
            for name, value in self._borrowed.items()
        }

    def _resolve(self, node: ast.expr) -> Any:
        """What a name, or a module's attribute, stands for. None for anything else."""
        if isinstance(node, ast.Name):
            return self._names().get(node.id)
        if isinstance(node, ast.Attribute):
            owner = self._resolve(node.value)
            return getattr(owner, node.attr, None) if isinstance(owner, ModuleType) else None
        return None

    def _is_rowwise(self, node: ast.expr) -> bool:
        match node:
            case ast.Call(func=function, args=arguments, keywords=keywords):
                if self._resolve(function) in MARKERS:
                    return bool(arguments) and self._is_rowwise(arguments[0])
                options = [keyword.value for keyword in keywords]
                if hasattr(self._resolve(function), "__is_stateful_transform__"):
                    options += arguments[1:]  # it would keep these, even if they were columns
                return (
                    is_rowwise(self._resolve(function))
                    and all(map(self._is_rowwise, arguments))
                    and all(isinstance(option, ast.Constant) for option in options)
                )
            case ast.BinOp(left=left, op=sign, right=right) if not isinstance(sign, ast.MatMult):
                return self._is_rowwise(left) and self._is_rowwise(right)
            case ast.UnaryOp(operand=operand):
                return self._is_rowwise(operand)
            case ast.Compare(left=left, ops=[sign], comparators=[right]):
                is_search = isinstance(sign, ast.In | ast.NotIn)
                return not is_search and self._is_rowwise(left) and self._is_rowwise(right)
            case ast.Name(id=name) if name in self._own:
                return True
        return isinstance(node, ast.Constant) or np.isscalar(self._resolve(node))

    def _multiplies(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            return self._resolve(node.func) in MULTIPLYING
        return isinstance(node, ast.Mult | ast.Pow | ast.LShift)

    def _only_marks(self, node: ast.expr) -> bool:
        match node:
            case ast.Call(func=function, args=[first, *_]) if self._resolve(function) in MARKERS:
                return self._only_marks(first)
        return isinstance(node, ast.Name) and node.id == placeholder(0)

    def run(self, columns: Sequence[pd.Series], learned: Learned, is_learning: bool) -> Any:
        names = self._names()
        # Copies, since code may change its arguments in place.
        names |= {placeholder(position): series.copy() for position, series in enumerate(columns)}
        # Integer columns are run as they are, and `Transform` compares that with wider types.
        is_wide = not any(series.dtype.kind in "iu" for series in columns)
        return run(self._source, names, learned, len(columns[0]) if is_learning else None, is_wide)


def _options(tree: ast.expr) -> set[ast.expr]:
    """The arguments that list levels or edges, whose length says nothing of the rows."""
    options: set[ast.expr] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            options.update(keyword.value for keyword in node.keywords)
            if ast.unparse(node.func).rpartition(".")[2] in _TAKING_LISTS:
                options.update(node.args[-1:])
    return options


def _free_names(tree: ast.expr, own: set[str]) -> list[ast.Name]:
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    bound |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    return [node for node in names if node.id not in bound | own]


def _is_callers(name: str, context: Mapping[str, Any], is_called: bool) -> bool:
    if name in RESERVED and is_called:
        return False
    if name not in context:
        return False
    value = context[name]
    # Neither `scale = 2` nor `from math import log` is meant by scale(x) or log(x).
    cannot_serve = not callable(value) or getattr(value, "__module__", None) == "math"
    return not (is_called and cannot_serve and name in VOCABULARY)


def _refuse_rows(name: str, value: Any, lengths: set[int]) -> None:
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
    if isinstance(shape, tuple) and shape and shape[0] in lengths:
        raise ValueError(
            f"The formula takes a value for each row from {name!r}, outside the frame, where new "
            "rows could not be matched to it. Make it a column."
        )


def _kept(value: Any) -> Any:
    if isinstance(value, ModuleType):
        return _Module(value.__name__)
    with suppress(TypeError):  # what cannot be copied is watched, as functions are
        return deepcopy(value)
    return value


def _unknown(name: str, factor: Expression, frame: Any, is_called: bool) -> ValueError:
    if is_called:
        reason = f"there is no function {name!r}. {SPELLINGS.get(name, 'Define or import it.')}"
    else:
        hint = SPELLINGS[name] if name in ("T", "F") else "Text goes in quotes."
        twin = lookalike(name, frames.column_names(frame))
        reason = f"there is no column {name!r}, nor such a variable.{twin or ' ' + hint}"
    return ValueError(f"Cannot use the term {factor}: {reason}")
