"""Tell from its syntax alone that a factor's code has no jump, which spares the search for one."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

from maxent.data.formulas.vocabulary import VOCABULARY

Resolve = Callable[[ast.expr], Any]

_NAMES = ("I", "abs", "exp", "expm1", "sin", "cos", "tanh", "center", "scale", "poly")
_EVERYWHERE = (np.abs, np.square, *(VOCABULARY[name] for name in _NAMES))
# These end at 0 or at −1, which a column reaches only at an end of its range.
_ON_A_RAY = (np.log, np.log2, np.log10, np.log1p, np.sqrt, VOCABULARY["log"])


def is_continuous(node: ast.expr, resolve: Resolve) -> bool:
    """The code is row-wise. False means only that its syntax does not show it."""
    match node:
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub() | ast.Mult(), right=right):
            return is_continuous(left, resolve) and is_continuous(right, resolve)
        case ast.BinOp(left=left, op=ast.Div(), right=ast.Constant()):
            return is_continuous(left, resolve)
        case ast.BinOp(left=left, op=ast.Pow(), right=ast.Constant(value=int())):
            return is_continuous(left, resolve)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return is_continuous(operand, resolve)
        case ast.Call(func=name, args=[first, *options]) if all(map(_is_constant, options)):
            if _is_among(resolve(name), _ON_A_RAY):
                return _is_shifted_name(first)
            return _is_among(resolve(name), _EVERYWHERE) and is_continuous(first, resolve)
    return isinstance(node, ast.Name | ast.Constant)


def _is_constant(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant)


def _is_among(function: Any, known: tuple[Any, ...]) -> bool:
    return any(function is own for own in known)


def _is_shifted_name(node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left=ast.Name(), op=ast.Add() | ast.Sub(), right=ast.Constant()):
            return True
    return isinstance(node, ast.Name)
