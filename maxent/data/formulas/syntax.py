"""Read a formula's text, and refuse operators that would not do what they seem to.

Each column or piece of code is replaced by a stand-in before formulaic expands the terms, so its
algebra never sees an awkward name.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos import tokenize
from formulaic.parser.types import ASTNode, Token

from maxent.data.formulas.expression import (
    Expression,
    by_spelling,
    read_arguments,
    read_code,
    read_name,
    with_brackets_hidden,
    with_brackets_shown,
)
from maxent.data.formulas.formula import Formula, Term

_PRODUCTS = ("*", ":")
_OPERANDS = (Token.Kind.NAME, Token.Kind.PYTHON)
_SIGNS = set("+-*/:^.")
_FORM = "A formula has the form 'outcome ~ terms'."


@lru_cache(256)
def parse(text: str, columns: tuple[Hashable, ...], reserved: tuple[Hashable, ...]) -> Formula:
    """`reserved` columns, such as the weights, are left out of a "." in the formula."""
    spellings = by_spelling(columns)
    try:
        left, right = _sides(text)
        outcomes = _outcomes(left, text.partition("~")[0].strip(), spellings)
        taken = {*reserved, *(name for outcome in outcomes for name in outcome.columns)}
        formula = _RightSide(right, columns, taken).formula(text, outcomes)
        if len(outcomes) == 1 and outcomes in formula.terms:
            raise ValueError(f"The outcome {outcomes[0]} is also a term. Leave it out.")
        return formula
    except (FormulaicError, ValueError) as error:
        raise _unusable(text, error) from None


def parse_right_side(
    text: str, columns: tuple[Hashable, ...], reserved: tuple[Hashable, ...]
) -> Formula:
    """A formula whose outcome is given apart. It may start with ~."""
    try:
        tokens = [token for token in _tokens(text) if token.token]
        tokens = tokens[1:] if tokens and _is_sign(tokens[0], "~") else tokens
        if not tokens or any(_is_sign(token, "~") for token in tokens):
            raise ValueError("Give its right side alone, such as 'a + C(b)'. The outcome is y.")
        return _RightSide(tokens, columns, set(reserved)).formula(text, ())
    except (FormulaicError, ValueError) as error:
        raise _unusable(text, error) from None


def _unusable(text: str, error: Exception) -> ValueError:
    reason = str(error).partition("\n")[0]
    return ValueError(f"Cannot use the formula {text!r}: {reason}")


def _tokens(text: str) -> Iterator[Token]:
    """formulaic's tokens, with chains such as x.abs().clip(0, 1) whole, and ~ on its own."""
    tokens: list[Token] = []
    for token in tokenize(with_brackets_hidden(text)):
        token.token = with_brackets_shown(token.token)
        last = tokens[-1] if tokens else Token()
        if last.kind in _OPERANDS and token.kind in _OPERANDS and token.token.startswith("."):
            is_quoted = text[last.source_start or 0] == "`"
            start = f"`{last}`" if is_quoted and last.kind is Token.Kind.NAME else last.token
            tokens[-1] = last.copy_with_attrs(token=start + token.token, kind="python")
        else:
            tokens.append(token)
    for token in tokens:
        if token.kind is Token.Kind.OPERATOR:
            yield from token.split("~", before=True, after=True)
        else:
            yield token


def _sides(text: str) -> tuple[list[Token], list[Token]]:
    tokens = [token for token in _tokens(text) if token.token]
    tildes = [i for i, token in enumerate(tokens) if _is_sign(token, "~")]
    if len(tildes) != 1 or not tildes[0]:
        raise ValueError(_FORM)
    return tokens[: tildes[0]], tokens[tildes[0] + 1 :]


def _is_sign(token: Token, sign: str) -> bool:
    return token.kind is Token.Kind.OPERATOR and token.token == sign


def _operand(token: Token, spellings: Mapping[str, Hashable]) -> Expression:
    read = read_name if token.kind is Token.Kind.NAME else read_code
    return read(token.token, spellings)


def _outcomes(
    tokens: list[Token], text: str, spellings: Mapping[str, Hashable]
) -> tuple[Expression, ...]:
    """The left side is one outcome, or counts that are joined by + or by cbind."""
    while tokens and tokens[0].token == "(" and tokens[-1].token == ")":
        tokens = tokens[1:-1]
    operands = tokens[::2]
    is_list = len(tokens) % 2 and all(_is_sign(token, "+") for token in tokens[1::2])
    if not is_list or any(token.kind not in _OPERANDS for token in operands):
        code = text.replace(":", "*").replace("^", "**")
        raise ValueError(
            f"The left side is not arithmetic. For one outcome, write I({code}). "
            "For counts or proportions, write cbind(successes, trials - successes)."
        )
    if len(tokens) == 1 and tokens[0].token.startswith("cbind("):
        outcomes = read_arguments(tokens[0].token, spellings)
        if len(outcomes) < 2:
            raise ValueError("Write cbind(successes, failures).")
    else:
        outcomes = [_operand(token, spellings) for token in operands]
    if len(set(outcomes)) < len(outcomes):
        raise ValueError("The left side has the same counts twice.")
    return tuple(outcomes)


def _refuse_namesakes(terms: Iterable[Term]) -> None:
    seen: dict[str, Term] = {}
    for term in terms:
        if seen.setdefault(name := ":".join(map(str, term)), term) != term:
            raise ValueError(f"Two different terms are both called {name}. Rename the column.")


class _RightSide:
    def __init__(
        self, tokens: Sequence[Token], columns: Sequence[Hashable], taken: set[Hashable]
    ) -> None:
        self._columns = columns
        self._spellings = by_spelling(columns)
        self._taken = taken
        self._stand_ins: dict[Expression, str] = {}
        self._has_dot = False
        self._text = " ".join(map(self._spell, tokens))
        self._expressions = {name: factor for factor, name in self._stand_ins.items()}

    def _stand_in(self, factor: Expression) -> str:
        return self._stand_ins.setdefault(factor, f"f{len(self._stand_ins)}")

    def _spell(self, token: Token) -> str:
        if token.kind in _OPERANDS:
            return self._stand_in(_operand(token, self._spellings))
        if token.token == ".":
            return self._spell_dot()
        is_known = set(token.token) <= _SIGNS and "//" not in token.token
        if token.kind is not Token.Kind.OPERATOR or is_known:
            return token.token
        if token.token == "in":
            return "%in%"
        if token.token == "|":
            raise ValueError(
                "There are no random effects, or parts after a |. For an intercept in each group, "
                "write C(group). For 'or', write I(a | b)."
            )
        raise ValueError(
            f"Terms cannot be joined by {token.token}. Put Python code inside I(), as in I(x > 0)."
        )

    def _spell_dot(self) -> str:
        self._has_dot = True
        free = [Expression(str(name), (name,)) for name in self._columns if name not in self._taken]
        if not free:
            raise ValueError("There is no other column for '.' to stand for.")
        return f"({' + '.join(map(self._stand_in, free))})"

    def formula(self, text: str, outcomes: tuple[Expression, ...]) -> Formula:
        try:
            nestings = self._check(DefaultFormulaParser().get_ast(self._text))
            expanded: Any = formulaic.Formula(self._text)
        except FormulaicError as error:
            # The lines after the first show the formula with its stand-ins.
            reason = str(error).partition("\n")[0]
            for name, factor in self._expressions.items():
                reason = reason.replace(f"`{name}`", f"`{factor}`")
            raise ValueError(reason) from None
        terms = dict.fromkeys(self._term(term) for term in expanded)
        if "%in%" in self._text:
            self._check_nesting(terms)
        _refuse_namesakes(terms)
        has_intercept = () in terms
        return Formula(text, outcomes, tuple(filter(None, terms)), has_intercept, nestings)

    def _check_nesting(self, terms: Iterable[Term]) -> None:
        """To formulaic, x %in% g is g/x. To R it is x:g, without g itself."""
        crossed: Any = formulaic.Formula(self._text.replace("%in%", ":"))
        if set(map(frozenset, terms)) != {frozenset(self._term(term)) for term in crossed}:
            raise ValueError(
                "R and formulaic read this %in% differently. Write x:g for R's x %in% g, or g/x "
                "to have g as a term too."
            )

    def _term(self, term: Any) -> Term:
        names = [factor.expr for factor in term.factors]
        return tuple(self._expressions[name] for name in names if name in self._expressions)

    def _check(self, root: Any) -> dict[str, tuple[Term, Term]]:
        """Refuse what does nothing. Returns each a/b, with its factors."""
        nestings = {}
        pending = [(root, True)]
        while pending:
            node, is_outermost = pending.pop()
            if not isinstance(node, ASTNode):
                continue
            sign = node.operator.symbol
            arguments = list(node.args)
            if sign == "-":
                self._check_removal(arguments, is_outermost)
            elif sign in ("**", "^"):
                self._check_power(node, *arguments)
            elif sign != "+":
                self._check_product(sign, *arguments)
            if sign == "/":
                nestings[self._shown(node)] = (
                    self._factors(arguments[0]),
                    self._factors(arguments[1]),
                )
            pending.append((arguments[0], is_outermost and sign in ("+", "-")))
            pending += [(argument, False) for argument in arguments[1:]]
        return nestings

    def _factors(self, node: Any) -> Term:
        return tuple(dict.fromkeys(f for term in node.to_terms() for f in self._term(term)))

    def _shown(self, node: Any) -> str:
        if not isinstance(node, ASTNode):
            return str(self._expressions.get(node.token, node.token))
        sides = [self._shown(argument) for argument in node.args]
        if node.operator.symbol == "-" and len(sides) == 1:
            return f"-{sides[0]}"
        return f"({f' {node.operator.symbol} '.join(sides)})"

    def _check_removal(self, arguments: list[Any], is_outermost: bool) -> None:
        *before, removed = arguments
        present = set(before[0].to_terms()) if before else set()
        if present & set(removed.to_terms()):
            return
        factors = self._factors(removed)
        is_intercept = not isinstance(removed, ASTNode) and removed.token == "1"
        was_never_in_dot = factors and all(
            f.columns and f.columns[0] in self._taken for f in factors
        )
        if (is_intercept and is_outermost) or (self._has_dot and was_never_in_dot):
            return
        raise ValueError(
            f"A minus removes a term, and there is no term {self._shown(removed)} before it. To "
            f"subtract, write I(a - {self._shown(removed)})."
        )

    def _check_power(self, node: Any, base: Any, power: Any) -> None:
        terms = set(base.to_terms())
        if not all(map(self._term, terms)) or len(terms) < 2 or set(node.to_terms()) == terms:
            raise ValueError(
                "Outside I(), a power makes interactions and not a power. Write "
                f"I({self._shown(base)}**{self._shown(power)})."
            )

    def _check_product(self, sign: str, left: Any, right: Any) -> None:
        first = self._factors(left)
        second = self._factors(right)
        if sign == "in" and any(factor.label.startswith("c(") for factor in second):
            raise ValueError(f"For R's %in%, write I({self._shown(left)}.isin(['a', 'b'])).")
        is_square = len(first) == 1 and first == second
        if is_square or not (first and second) or any(map(_ends_with_one, (left, right))):
            operator = "/" if sign == "/" else "*"
            raise ValueError(
                f"Outside I(), {sign} makes interactions and not arithmetic. Write "
                f"I({self._shown(left)} {operator} {self._shown(right)})."
            )
        for alone, product in (left, right), (right, left):
            is_factor = sign in _PRODUCTS and not isinstance(alone, ASTNode)
            if is_factor and (name := self._shown(alone)) in self._multiplied(product):
                raise ValueError(
                    f"Outside I(), {sign} makes interactions, so a second {name} does nothing. "
                    f"Leave it out or, for its square, write I({name}**2)."
                )

    def _multiplied(self, node: Any) -> list[str]:
        """What a chain of products, such as a*b:c, is made of."""
        pending = [node]
        found = []
        while pending:
            if not isinstance(node := pending.pop(), ASTNode):
                found.append(self._shown(node))
            elif node.operator.symbol in _PRODUCTS:
                pending += node.args
        return found


def _ends_with_one(node: Any) -> bool:
    """(k + 1) reads as arithmetic. Those who mean the intercept write (1 + k)."""
    if not (isinstance(node, ASTNode) and node.operator.symbol == "+"):
        return False
    *before, last = node.args
    return bool(before) and not isinstance(last, ASTNode) and last.token == "1"
