"""Compile a factor's code, so that its calls and operators go through the guards of a run."""

import ast
from functools import lru_cache
from types import CodeType
from typing import Any

from maxent.data.formulas.expression import GAP_TESTS, PLACEHOLDER, syntax_tree

_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.USub: "neg"}
_PRODUCTS = {ast.Mult: "mul", ast.Pow: "pow"}
COMPARISONS = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}
_LOGIC = {ast.BitXor: "xor", ast.Invert: "invert"}
_CONNECTIVES = {ast.BitAnd: "and_", ast.BitOr: "or_"}


@lru_cache(1024)
def compiled(source: str) -> tuple[CodeType, bool]:
    """The code, and whether it looks for missing values."""
    tree = syntax_tree(source)
    expects_gaps = any(getattr(node, "attr", None) in GAP_TESTS for node in ast.walk(tree))
    return compile(ast.unparse(_Instrumented().visit(tree)), "<formula>", "eval"), expects_gaps


class _Instrumented(ast.NodeTransformer):
    """Sends calls, and the operators that pandas would misread, through the object `_run`."""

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
        if len(node.ops) > 1 or (name := COMPARISONS.get(type(node.ops[0]))) is None:
            return node
        return self._send("compare", ast.Constant(name), node.left, *node.comparators)
