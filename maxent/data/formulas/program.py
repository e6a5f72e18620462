"""Run a factor's code, with what it learned from the training rows.

It learns the state of formulaic's transforms, the edges of `pd.cut` and `pd.qcut`, and every
summary of a column, such as `x.mean()`. New rows are given those, and not their own.
"""

import ast
import builtins
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache, partial
from importlib import import_module
from numbers import Number
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from maxent.data import frames
from maxent.data.formulas.expression import Expression, placeholder
from maxent.data.formulas.vocabulary import MARKERS, RESERVED, SPELLINGS, VOCABULARY, is_rowwise
from maxent.data.levels import lookalike

Learned = dict[tuple[str, int], Any]

_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.USub: "neg"}
_LOGIC = {ast.BitXor: "xor", ast.Invert: "invert"}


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
        tree = _tree(self._source)
        called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
        options = {node.value for node in ast.walk(tree) if isinstance(node, ast.keyword)}
        for node in _free_names(tree, self._own):
            if _is_callers(node.id, context, node in called):
                if node not in options:
                    _refuse_rows(node.id, context[node.id], lengths)
                self._borrowed[node.id] = _kept(context[node.id])
            elif node.id not in VOCABULARY and not hasattr(builtins, node.id):
                raise _unknown(node.id, factor, frame, node in called)
        self.is_rowwise = self._is_rowwise(tree)
        """Whether the code is known to treat each row alone, and to stay as it is."""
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

    def _only_marks(self, node: ast.expr) -> bool:
        match node:
            case ast.Call(func=function, args=[first, *_]) if self._resolve(function) in MARKERS:
                return self._only_marks(first)
        return isinstance(node, ast.Name) and node.id == placeholder(0)

    def run(self, columns: Sequence[pd.Series], learned: Learned, is_learning: bool) -> Any:
        names = self._names()
        # Copies, since code may change its arguments in place.
        names |= {placeholder(position): series.copy() for position, series in enumerate(columns)}
        names["_run"] = _Run(learned, len(columns[0]) if is_learning else None)
        with np.errstate(all="ignore"):
            return eval(_compiled(self._source), names)


def _tree(source: str) -> ast.expr:
    return ast.parse(source, mode="eval").body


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


@lru_cache(1024)
def _compiled(source: str) -> CodeType:
    return compile(ast.unparse(_Instrumented().visit(_tree(source))), "<formula>", "eval")


class _Instrumented(ast.NodeTransformer):
    """Sends calls, and the operators that pandas would misread, through a `_Run`."""

    def __init__(self) -> None:
        self.sites = 0

    def visit(self, node: ast.AST) -> Any:
        # What is inside these runs many times, so it has no one value to learn.
        return node if isinstance(node, _SCOPES) else super().visit(node)

    def _site(self) -> ast.Constant:
        self.sites += 1
        return ast.Constant(self.sites)

    def _send(self, method: str, *arguments: ast.expr) -> ast.expr:
        return ast.Call(_tree(f"_run.{method}"), list(arguments), [])

    def _summary(self, node: ast.expr) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node, ast.Call):
            node.func = self._send("learner", self._site(), node.func)
        if placeholder(0)[:-1] not in ast.unparse(node):
            return node
        return self._send("summary", self._site(), _tree(f"lambda: {ast.unparse(node)}"))

    visit_Call = visit_Attribute = visit_Subscript = _summary

    def _operation(self, node: ast.BinOp | ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        sides = [node.left, node.right] if isinstance(node, ast.BinOp) else [node.operand]
        for method, names in ("arithmetic", _ARITHMETIC), ("logic", _LOGIC):
            if type(node.op) in names:
                return self._send(method, ast.Constant(names[type(node.op)]), *sides)
        return node

    visit_BinOp = visit_UnaryOp = _operation


@dataclass(frozen=True)
class _Run:
    learned: Learned
    training_rows: int | None
    """None once there is nothing more to learn."""

    def summary(self, site: int, compute: Callable[[], Any]) -> Any:
        if ("summary", site) in self.learned:
            return self.learned["summary", site]
        value = compute()
        if self.training_rows is not None and _is_summary(value, self.training_rows):
            self.learned["summary", site] = deepcopy(value)
        return value

    def learner(self, site: int, function: Any) -> Any:
        if getattr(function, "__is_stateful_transform__", False):
            return partial(function, _state=self.learned.setdefault(("state", site), {}))
        if function is pd.cut or function is pd.qcut:
            return partial(self._bin, site, function)
        return function

    def _bin(self, site: int, function: Any, x: Any, *arguments: Any, **options: Any) -> Any:
        if ("bins", site) not in self.learned:
            binned, edges = function(x, *arguments, **options, retbins=True)
            sides = {"right": options.get("right", True), "include_lowest": function is pd.qcut}
            is_given = len(arguments) > 1 or isinstance(edges, pd.IntervalIndex)
            if function is pd.cut:
                is_given |= np.ndim(arguments[0] if arguments else options["bins"]) > 0
            self.learned["bins", site] = None if is_given else (edges, sides, binned.dtype)
        if self.learned["bins", site] is None:
            return function(x, *arguments, **options)
        edges, sides, dtype = self.learned["bins", site]
        codes = pd.Series(pd.cut(x, edges, labels=False, **sides))
        if not isinstance(dtype, pd.CategoricalDtype):
            return codes
        return pd.Series(pd.Categorical.from_codes(codes.fillna(-1).astype(int), dtype=dtype))

    def arithmetic(self, name: str, *sides: Any) -> Any:
        """Count booleans as 0 and 1. To pandas, their sum is `or`."""
        return getattr(operator, name)(*(side * 1 if _is_boolean(side) else side for side in sides))

    def logic(self, name: str, *sides: Any) -> Any:
        if all(map(_is_boolean, sides)):
            return getattr(np, "logical_xor" if name == "xor" else "logical_not")(*sides)
        if name == "xor":
            raise ValueError("In Python ^ is not a power. Write **, as in I(x**2)")
        raise ValueError("~ means 'not' for booleans only. For 0 and 1, write I(x == 0)")


def _is_boolean(value: Any) -> bool:
    return isinstance(value, bool) or getattr(getattr(value, "dtype", None), "kind", "") == "b"


def _is_summary(value: Any, rows: int) -> bool:
    if isinstance(value, np.ndarray | pd.Series | pd.Index):
        return value.size < rows
    return isinstance(value, Number | str | np.generic | date | timedelta)
