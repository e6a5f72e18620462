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

from maxent.data.formulas import guards, ordering
from maxent.data.formulas.expression import GAP_TESTS, PLACEHOLDER, syntax_tree
from maxent.data.formulas.vocabulary import ifelse, pmax, pmin
from maxent.data.levels import plain

Learned = dict[tuple[str, int], Any]

_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.USub: "neg"}
_PRODUCTS = {ast.Mult: "mul", ast.Pow: "pow"}
_PRODUCT_UFUNCS = (np.multiply, np.power, np.square)
_PRODUCT_METHODS = ("mul", "multiply", "pow")
_ARITHMETIC_METHODS = ("add", "radd", "sub", "subtract", "rsub")
_SUMMARIES = (
    *(sum, min, max, np.sum, np.prod, np.min, np.max, np.amin, np.amax, np.any, np.all),
    *(np.mean, np.median, np.std, np.var, np.nansum, np.nanmin, np.nanmax, np.nanmean),
)
_INTEGER_LIMIT = 2.0**63
_COMPARISONS = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}
_COMPARING_UFUNCS = {
    np.equal: "eq",
    np.not_equal: "ne",
    np.less: "lt",
    np.less_equal: "le",
    np.greater: "gt",
    np.greater_equal: "ge",
}
_ENDS = {"both": ("ge", "le"), "left": ("ge", "lt"), "right": ("gt", "le"), "neither": ("gt", "lt")}
_ORDERING_METHODS = ("min", "max", "clip", "rank", "cummin", "cummax")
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
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant | ast.Slice):
            node.value = self._send("indexed", node.value)
        if PLACEHOLDER not in ast.unparse(node):
            return node
        return self._send("summary", self._site(), syntax_tree(f"lambda: {ast.unparse(node)}"))

    visit_Call = visit_Attribute = visit_Subscript = _summary

    def _operation(self, node: ast.BinOp | ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        sides = [node.left, node.right] if isinstance(node, ast.BinOp) else [node.operand]
        methods: dict[str, dict[Any, str]]
        methods = {"arithmetic": _ARITHMETIC, "logic": _LOGIC, "connect": _CONNECTIVES}
        methods |= {"product": _PRODUCTS, "remainder": {ast.Mod: "mod"}}
        for method, names in methods.items():
            if type(node.op) in names:
                return self._send(method, ast.Constant(names[type(node.op)]), *sides)
        return node

    visit_BinOp = visit_UnaryOp = _operation

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) == 1 and isinstance(node.ops[0], ast.In | ast.NotIn | ast.Is | ast.IsNot):
            node.comparators = [self._send("whole", *node.comparators)]
            if isinstance(node.ops[0], ast.Is | ast.IsNot):
                node.left = self._send("whole", node.left)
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
        value = guards.widened(compute())
        if self.training_rows is not None and _is_summary(value, self.training_rows):
            self.learned["summary", site] = deepcopy(value)
        return value

    def learner(self, site: int, function: Any) -> Any:
        if getattr(function, "__is_stateful_transform__", False):
            return partial(function, _state=self.learned.setdefault(("state", site), {}))
        if function is pd.cut or function is pd.qcut:
            return partial(self._bin, site, function)
        if isinstance(function, np.ufunc) and function in _COMPARING_UFUNCS:
            return partial(self.compare, _COMPARING_UFUNCS[function])
        if isinstance(function, np.ufunc):
            call = partial(guards.call_ufunc, function)
            return partial(self._multiplied, call) if function in _PRODUCT_UFUNCS else call
        is_method = isinstance(getattr(function, "__self__", None), pd.Series)
        if is_method and function.__name__ in _PRODUCT_METHODS:
            method = getattr(pd.Series, function.__name__)
            return partial(self._multiplied, method, function.__self__)
        if is_method and function.__name__ in _ARITHMETIC_METHODS:
            return getattr(guards.counted(function.__self__), function.__name__)
        if is_method and function.__name__ == "astype":
            return partial(guards.converted, function.__self__)
        if is_method and function.__name__ in _COMPARISONS.values():
            return partial(self._call_comparison, function.__self__, function.__name__)
        if is_method and function.__name__ == "between":
            return partial(self._between, function.__self__)
        if is_method and function.__name__ in ("map", "replace"):
            return partial(self._look_up, function)
        if is_method and function.__name__ == "isin":
            return partial(self._isin, function.__self__)
        if (is_method and function.__name__ in _ORDERING_METHODS) or function in (pmin, pmax):
            return partial(self._call_in_order, function)
        prints = isinstance(getattr(function, "__self__", 0), str) and function.__name__ == "format"
        if prints or function in (str, repr, format):
            return partial(guards.of_single_values, function)
        if function is len:
            return guards.length
        if function is np.isin:
            return self._call_isin
        if function is np.digitize and not self.expects_gaps:
            return guards.digitize
        if function is np.searchsorted and not self.expects_gaps:
            return guards.searchsorted
        if function is np.where:
            return guards.where
        if function is ifelse:
            return guards.ifelse
        if any(function is summary for summary in _SUMMARIES):
            return partial(guards.summarise, function)
        return function

    def _bin(self, site: int, function: Any, *arguments: Any, **options: Any) -> Any:
        given = inspect.signature(function).bind(*arguments, **options).arguments
        if function is pd.cut and np.ndim(given["bins"]):
            edges = np.asarray(given["bins"]).tolist()
            binned = function(**given | {"x": guards.as_typed(given["x"], edges)})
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

    def indexed(self, values: Any) -> Any:
        if guards.holds_text(values) and len(values) == self.training_rows:
            raise ValueError("[...] picks rows of a column. For letters of each text, use g.str[0]")
        return values

    def remainder(self, name: str, *sides: Any) -> Any:
        if isinstance(sides[0], str):
            return guards.of_single_values(operator.mod, *sides)
        return getattr(operator, name)(*sides)

    def whole(self, side: Any) -> Any:
        if isinstance(side, pd.Series):
            raise ValueError(
                "Python's 'in' and 'is' give one answer for a whole column. Write g.isin([...]), "
                "g.str.contains('a'), b == True or x.isna()"
            )
        return side

    def compare(self, name: str, left: Any, right: Any) -> Any:
        """pandas would answer False for a missing value, and for text against a number."""
        left, right = ordering.as_times(left), ordering.as_times(right)
        if name not in ("eq", "ne"):
            ordering.refuse_order_of_text(left, right)
        for side, other in (left, right), (right, left):
            if isinstance(side, pd.Series | np.ndarray):
                if not self.expects_gaps:
                    guards.refuse_gaps(side)
                if other is None or (isinstance(other, float) and np.isnan(other)):
                    raise ValueError("No value equals a missing one. Write x.isna()")
                ordering.refuse_part_of_time(side, other)
                if name not in (("ge", "lt") if side is left else ("le", "gt")):
                    ordering.refuse_period(side, other)
                if self.training_rows is not None and np.isscalar(other):
                    guards.refuse_misspelling(side, [other])
        left, right = ordering.as_time(left, right), ordering.as_time(right, left)
        if name in ("eq", "ne"):
            ordering.refuse_unlike(left, [right])
        return getattr(operator, name)(
            guards.as_typed(left, [right]), guards.as_typed(right, [left])
        )

    def _call_comparison(self, column: pd.Series, name: str, other: Any, **options: Any) -> Any:
        if options:  # such as fill_value=, which says what a gap means
            return getattr(column, name)(other, **options)
        return self.compare(name, column, other)

    def _between(self, column: pd.Series, left: Any, right: Any, inclusive: str = "both") -> Any:
        if inclusive not in _ENDS:
            raise ValueError(f"inclusive must be one of {', '.join(_ENDS)}")
        above, below = _ENDS[inclusive]
        is_above = self._call_comparison(column, above, left)
        return is_above & self._call_comparison(column, below, right)

    def _isin(self, column: pd.Series, values: Any) -> Any:
        column = ordering.as_times(column)
        if not pd.api.types.is_list_like(values):
            raise ValueError("isin takes a list, as in k.isin([1, 2])")
        values = list(values)
        constants = [plain(value) for value in values if np.isscalar(value)]
        for constant in constants:
            ordering.refuse_period(column, constant)
            ordering.refuse_part_of_time(column, constant)
        if self.training_rows is not None:
            guards.refuse_misspelling(column, constants)
        values = ordering.as_time(values, column)
        ordering.refuse_unlike(column, values)
        return guards.as_typed(column, constants).isin(values)

    def _look_up(self, method: Any, *arguments: Any, **options: Any) -> Any:
        if arguments and isinstance(arguments[0], dict):
            ordering.refuse_unlike(method.__self__, arguments[0])
        return method(*arguments, **options)

    def _call_isin(self, element: Any, test_elements: Any, *more: Any, **options: Any) -> Any:
        if not isinstance(element, pd.Series) or more or options:
            return np.isin(element, test_elements, *more, **options)
        is_one = isinstance(test_elements, str) or not np.iterable(test_elements)
        return self._isin(element, [test_elements] if is_one else list(test_elements)).to_numpy()

    def _call_in_order(self, function: Any, *arguments: Any, **options: Any) -> Any:
        ordering.refuse_order_of_text(getattr(function, "__self__", None), *arguments)
        return function(*arguments, **options)

    def arithmetic(self, name: str, *sides: Any) -> Any:
        """Count booleans as 0 and 1. To pandas, their sum is `or`."""
        if name == "add" and all(map(guards.holds_numerals, sides)):
            raise ValueError(
                "It adds numbers stored as text, which would join the texts. Convert them first, "
                "as in x.astype(float), or join them with a separator, as in a + '_' + b"
            )
        return getattr(operator, name)(*map(guards.counted, sides))

    def product(self, name: str, *sides: Any) -> Any:
        return self._multiplied(getattr(operator, name), *sides)

    def _multiplied(self, function: Any, *sides: Any, **options: Any) -> Any:
        """Code makes integers of its own, as in x.dt.days, which no cast of a column reaches."""
        if any(map(guards.holds_numerals, sides)):
            raise ValueError(
                "It multiplies numbers stored as text, which would repeat the text. "
                "Convert them first, as in x.astype(float)"
            )
        if any(map(guards.holds_text, sides)):
            raise ValueError(
                "It multiplies text, which would repeat it. Compare it, as in g == 'a'"
            )
        value = function(*sides, **options)
        if not (self.is_wide and guards.holds_integers(value)):
            return value
        floats = function(*(s * 1.0 if guards.holds_integers(s) else s for s in sides), **options)
        return floats if np.any(abs(floats) >= _INTEGER_LIMIT) else value

    def connect(self, name: str, *sides: Any) -> Any:
        """Between columns, & and | work bit by bit, so that 2 & True is false."""
        for side in sides:
            (guards.refuse_text_as_test if self.expects_gaps else guards.require_test)(side)
        if all(isinstance(side, pd.Series | np.ndarray) for side in sides):
            for side in sides:
                if side.dtype.kind in "iuf" and np.any((side < 0) | (side > 1)):
                    raise ValueError(
                        "& and | join booleans, or 0 and 1. For other numbers, write a "
                        "comparison, as in I((x != 0) & b), or np.bitwise_and(x, b) for bits"
                    )
        numbers = [side for side in sides if isinstance(side, int) and side not in (0, 1)]
        if numbers and any(map(guards.is_boolean, sides)):
            raise ValueError(
                f"It joins a test with the number {numbers[0]}. For a choice of values, write "
                "I(k.isin([1, 3]))"
            )
        return getattr(operator, name)(*sides)

    def logic(self, name: str, *sides: Any) -> Any:
        if all(map(guards.is_boolean, sides)):
            return getattr(np, "logical_xor" if name == "xor" else "logical_not")(*sides)
        if name == "xor":
            raise ValueError("In Python ^ is not a power. Write **, as in I(x**2)")
        raise ValueError("~ means 'not' for booleans only. For 0 and 1, write I(x == 0)")


def _is_summary(value: Any, rows: int) -> bool:
    if isinstance(value, np.ndarray | pd.Series | pd.Index):
        return value.size < rows
    return isinstance(value, Number | str | np.generic | date | timedelta)
