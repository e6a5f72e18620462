"""Run a factor's code, with what it learned from the training rows.

It learns the state of formulaic's transforms, the edges of `pd.cut` and `pd.qcut`, and every
summary of a column, such as `x.mean()`. New rows are given those, and not their own.
"""

import ast
import inspect
import operator
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache, partial
from numbers import Number
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from maxent.data.formulas.expression import GAP_TESTS, PLACEHOLDER, syntax_tree
from maxent.data.levels import folded, lookalike, plain

Learned = dict[tuple[str, int], Any]

_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.USub: "neg"}
_PRODUCTS = {ast.Mult: "mul", ast.Pow: "pow"}
_PRODUCT_UFUNCS = (np.multiply, np.power, np.square)
_PRODUCT_METHODS = ("mul", "multiply", "pow")
_ARITHMETIC_METHODS = ("add", "radd", "sub", "subtract", "rsub")
_SUMMARIES = (sum, min, max, np.sum, np.prod, np.min, np.max, np.mean, np.median)
_INTEGER_LIMIT = 2.0**63
_COMPARISONS = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}
_COMPARING_METHODS = {*_COMPARISONS.values(), "between", "isin"}
_LOGICAL_UFUNCS = ("logical", "bitwise", "invert")
_LOGIC = {ast.BitXor: "xor", ast.Invert: "invert"}
_CONNECTIVES = {ast.BitAnd: "and_", ast.BitOr: "or_"}


def run(
    source: str, names: dict[str, Any], learned: Learned, training_rows: int | None, is_wide: bool
) -> Any:
    """`training_rows` is None once there is nothing more to learn.

    If `is_wide`, a product of integers that would overflow is made of floats.
    """
    code, expects_gaps = _compiled(source)
    with np.errstate(all="ignore"):
        return eval(code, names | {"_run": _Run(learned, training_rows, expects_gaps, is_wide)})


@lru_cache(1024)
def _compiled(source: str) -> tuple[CodeType, bool]:
    """The code, and whether it looks for missing values."""
    tree = syntax_tree(source)
    expects_gaps = any(getattr(node, "attr", None) in GAP_TESTS for node in ast.walk(tree))
    return compile(ast.unparse(_Instrumented().visit(tree)), "<formula>", "eval"), expects_gaps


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
        return ast.Call(syntax_tree(f"_run.{method}"), list(arguments), [])

    def _summary(self, node: ast.expr) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node, ast.Call):
            node.func = self._send("learner", self._site(), node.func)
        if PLACEHOLDER not in ast.unparse(node):
            return node
        return self._send("summary", self._site(), syntax_tree(f"lambda: {ast.unparse(node)}"))

    visit_Call = visit_Attribute = visit_Subscript = _summary

    def _operation(self, node: ast.BinOp | ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        sides = [node.left, node.right] if isinstance(node, ast.BinOp) else [node.operand]
        methods: dict[str, dict[Any, str]]
        methods = {"arithmetic": _ARITHMETIC, "logic": _LOGIC, "connect": _CONNECTIVES}
        methods["product"] = _PRODUCTS
        for method, names in methods.items():
            if type(node.op) in names:
                return self._send(method, ast.Constant(names[type(node.op)]), *sides)
        return node

    visit_BinOp = visit_UnaryOp = _operation

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) > 1 or (name := _COMPARISONS.get(type(node.ops[0]))) is None:
            return node
        return self._send("compare", ast.Constant(name), node.left, *node.comparators)


@dataclass(frozen=True)
class _Run:
    learned: Learned
    training_rows: int | None
    expects_gaps: bool
    is_wide: bool

    def summary(self, site: int, compute: Callable[[], Any]) -> Any:
        if ("summary", site) in self.learned:
            return self.learned["summary", site]
        value = _widened(compute())
        if self.training_rows is not None and _is_summary(value, self.training_rows):
            self.learned["summary", site] = deepcopy(value)
        return value

    def learner(self, site: int, function: Any) -> Any:
        if getattr(function, "__is_stateful_transform__", False):
            return partial(function, _state=self.learned.setdefault(("state", site), {}))
        if function is pd.cut or function is pd.qcut:
            return partial(self._bin, site, function)
        if isinstance(function, np.ufunc):
            call = partial(_call_ufunc, function)
            return partial(self._multiplied, call) if function in _PRODUCT_UFUNCS else call
        is_method = isinstance(getattr(function, "__self__", None), pd.Series)
        if is_method and function.__name__ in _PRODUCT_METHODS:
            method = getattr(pd.Series, function.__name__)
            return partial(self._multiplied, method, function.__self__)
        if is_method and function.__name__ in _ARITHMETIC_METHODS:
            return getattr(_counted(function.__self__), function.__name__)
        if is_method and function.__name__ in _COMPARING_METHODS:
            return partial(self._call_comparison, function.__self__, function.__name__)
        if function is np.where:
            return _choose
        if any(function is summary for summary in _SUMMARIES):
            return partial(_summarise, function)
        return function

    def _bin(self, site: int, function: Any, *arguments: Any, **options: Any) -> Any:
        given = inspect.signature(function).bind(*arguments, **options).arguments
        if function is pd.cut and np.ndim(given["bins"]):
            edges = np.asarray(given["bins"]).tolist()
            binned = function(**given | {"x": _as_typed(given["x"], edges)})
        else:
            binned = self._learned_bins(site, function, given)
        if not self.expects_gaps and (gaps := np.asarray(pd.isna(binned))).any():
            outside = plain(np.asarray(given["x"])[gaps][0])
            raise ValueError(f"The bins must cover every row, but {outside!r} is outside them")
        return binned

    def _learned_bins(self, site: int, function: Any, given: dict[str, Any]) -> pd.Series:
        if ("bins", site) not in self.learned:
            binned, edges = function(**given, retbins=True)
            self.learned["bins", site] = edges, binned.dtype
        edges, dtype = self.learned["bins", site]
        sides = {"right": given.get("right", True), "include_lowest": function is pd.qcut}
        codes = pd.Series(pd.cut(given["x"], edges, labels=False, **sides))
        if not isinstance(dtype, pd.CategoricalDtype):
            return codes
        labels = pd.Categorical.from_codes(codes.fillna(-1).astype(int), dtype=dtype)
        return pd.Series(labels, codes.index)

    def compare(self, name: str, left: Any, right: Any) -> Any:
        """pandas would answer False for a missing value, and for text against a number."""
        for side, other in (left, right), (right, left):
            if isinstance(side, pd.Series | np.ndarray):
                if not self.expects_gaps and np.any(pd.isna(side)):
                    raise ValueError(
                        "It compares a value that is missing or undefined in some rows"
                    )
                if self.training_rows is not None and np.isscalar(other):
                    _refuse_misspelling(side, [other])
        return getattr(operator, name)(_as_typed(left, [right]), _as_typed(right, [left]))

    def _call_comparison(
        self, column: pd.Series, method: str, *arguments: Any, **options: Any
    ) -> Any:
        constants: list[Any] = []
        for given in *arguments, *options.values():
            constants.extend(given if isinstance(given, list | tuple | set) else [given])
        if self.training_rows is not None and method in ("isin", "eq", "ne"):
            _refuse_misspelling(column, list(filter(np.isscalar, constants)))
        return getattr(_as_typed(column, constants), method)(*arguments, **options)

    def arithmetic(self, name: str, *sides: Any) -> Any:
        """Count booleans as 0 and 1. To pandas, their sum is `or`."""
        return getattr(operator, name)(*map(_counted, sides))

    def product(self, name: str, *sides: Any) -> Any:
        return self._multiplied(getattr(operator, name), *sides)

    def _multiplied(self, function: Any, *sides: Any, **options: Any) -> Any:
        """Code makes integers of its own, as in x.dt.days, which no cast of a column reaches."""
        if any(map(_holds_numerals, sides)):
            raise ValueError(
                "It multiplies numbers stored as text, which would repeat the text. "
                "Convert them first, as in x.astype(float)"
            )
        value = function(*sides, **options)
        if not (self.is_wide and _holds_integers(value)):
            return value
        floats = function(*(s * 1.0 if _holds_integers(s) else s for s in sides), **options)
        return floats if np.any(abs(floats) >= _INTEGER_LIMIT) else value

    def connect(self, name: str, *sides: Any) -> Any:
        """Between columns, & and | work bit by bit, so that 2 & True is false."""
        if all(isinstance(side, pd.Series | np.ndarray) for side in sides):
            for side in sides:
                if side.dtype.kind in "iuf" and np.any((side < 0) | (side > 1)):
                    raise ValueError(
                        "& and | join booleans, or 0 and 1. For other numbers, write a "
                        "comparison, as in I((x != 0) & b), or np.bitwise_and(x, b) for bits"
                    )
        return getattr(operator, name)(*sides)

    def logic(self, name: str, *sides: Any) -> Any:
        if all(map(_is_boolean, sides)):
            return getattr(np, "logical_xor" if name == "xor" else "logical_not")(*sides)
        if name == "xor":
            raise ValueError("In Python ^ is not a power. Write **, as in I(x**2)")
        raise ValueError("~ means 'not' for booleans only. For 0 and 1, write I(x == 0)")


def _call_ufunc(function: np.ufunc, *values: Any, **options: Any) -> Any:
    if len(values) > function.nin:  # NumPy would write its answer into the next one
        raise ValueError(
            f"{function.__name__} takes {function.nin} value(s), not {len(values)}. To join "
            "several, write pmin(a, b, c), pmax(a, b, c), I(a | b | c) or I(a + b + c)"
        )
    if function.__name__.startswith(_LOGICAL_UFUNCS):
        for value in values:
            _refuse_text_as_test(value)
        return function(*values, **options)
    # NumPy would take a boolean's exponential in half precision.
    return function(*map(_counted, values), **options)


def _summarise(function: Any, *values: Any, **options: Any) -> Any:
    """Python's sum(a, b) would be b plus the total of a."""
    if any(isinstance(value, pd.Series) for value in values[1:]):
        raise ValueError(
            f"{function.__name__} summarises one column. To join several in each row, write "
            "I(a + b), I((a + b) / 2), pmin(a, b) or pmax(a, b)"
        )
    return function(*values, **options)


def _choose(*arguments: Any) -> Any:
    """np.where, which would turn the numbers into text, or fail, if one side is text."""
    _refuse_text_as_test(arguments[0])
    kinds = {getattr(side, "dtype", np.asarray(side).dtype).kind for side in arguments[1:]}
    if "U" in kinds and kinds & set("biuf"):
        raise ValueError(
            "It gives numbers in some rows and text in others. Make both numbers, or both text"
        )
    return np.where(*arguments)


def _refuse_text_as_test(test: Any) -> None:
    """To NumPy any text is true, even "no"."""
    values = np.asarray(test)
    if values.dtype.kind in "OU" and (text := _first_text(pd.unique(values.ravel()))) is not None:
        raise ValueError(
            f"It takes text, such as {text!r}, for true or false. Compare it, as in g == {text!r}"
        )


def _first_text(labels: Any) -> str | None:
    return next((str(label) for label in labels if isinstance(label, str)), None)


def _as_typed(values: Any, constants: list[Any]) -> Any:
    """Values in which float32's 0.1, which widening made 0.10000000149, equals a constant 0.1."""
    if not isinstance(values, pd.Series) or values.dtype.kind != "f":
        return values
    for constant in constants:
        if type(constant) is float:
            single = np.float32(constant)
            is_its_spelling = float(str(single)) == constant
            if is_its_spelling and float(single) != constant and single % 1:
                values = values.mask(values.to_numpy() == float(single), constant)
    return values


def _is_boolean(value: Any) -> bool:
    return isinstance(value, bool) or getattr(getattr(value, "dtype", None), "kind", "") == "b"


def _holds_integers(value: Any) -> bool:
    return isinstance(value, pd.Series | np.ndarray) and value.dtype.kind in "iu"


def _holds_numerals(value: Any) -> bool:
    if not isinstance(value, pd.Series) or value.dtype.kind != "O":
        return False
    labels = value.dropna().unique()
    is_text = len(labels) > 0 and all(isinstance(label, str) for label in labels)
    return is_text and bool(pd.to_numeric(pd.Series(labels, dtype=object), "coerce").notna().all())


def _counted(value: Any) -> Any:
    return value * 1 if _is_boolean(value) else value


def _widened(value: Any) -> Any:
    """Small integers, such as those of day.dt.year, would overflow in a power."""
    is_column = isinstance(value, pd.Series | np.ndarray) and isinstance(value.dtype, np.dtype)
    is_small = is_column and value.dtype.kind in "iu" and value.dtype.itemsize < 8
    return value.astype(np.int64) if is_small else value


def _is_summary(value: Any, rows: int) -> bool:
    if isinstance(value, np.ndarray | pd.Series | pd.Index):
        return value.size < rows
    return isinstance(value, Number | str | np.generic | date | timedelta)


def _refuse_misspelling(values: Any, constants: list[Any]) -> None:
    """A list may hold several spellings of a label, if one of them is the rows' own."""
    if values.dtype.kind in "biuf":
        numbers = {folded(constant) for constant in constants if not isinstance(constant, str)}
        for constant in constants:
            if isinstance(constant, str) and folded(constant) not in numbers:
                raise ValueError(f"It compares numbers with the text {constant!r}. Drop the quotes")
    elif values.dtype.kind in "OU":
        labels = set(pd.unique(values.ravel() if isinstance(values, np.ndarray) else values))
        unlisted = labels - set(constants)
        for constant in constants:
            if constant not in labels and (twin := lookalike(constant, unlisted)):
                raise ValueError(f"No row has {constant!r}.{twin} Use that")
        are_numbers = constants and all(isinstance(constant, Number) for constant in constants)
        if are_numbers and labels and all(isinstance(label, str) for label in labels):
            raise ValueError(
                f"It compares text, such as {min(labels)!r}, with {constants[0]!r}, which no text "
                "equals. Compare it with a label"
            )
