"""One factor of a formula: a column, or Python code on columns."""

import ast
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass

# Python cannot parse a name in backticks, or R's as.factor. Strings are matched to pass over them.
_QUOTED = re.compile(
    r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`(?P<name>[^`]*)`|(?P<r>\bas\.factor\b)"""
)
GAP_TESTS = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}
# These fill most gaps, and any that they leave are refused in the term's values.
_FILLING = ("fillna", "ffill", "bfill", "interpolate")
PLACEHOLDER = "_column_"
_GAP_MARKER = re.compile(r"(I\()?~?(_column_0|pd|np)\.(is|not)(na|nan|null)\((_column_0)?\)\)?")
_BRACKETS = "()[]{}"
_HIDDEN = "\ue000\ue001\ue002\ue003\ue004\ue005"  # Unicode keeps these for private use
_MARKERS = ("C", "factor", "relevel")
_MODULES = ("np", "pd", "contr")
_R_SPELLINGS = {
    "%in%": "For R's %in%, write I(g.isin(['a', 'b'])).",
    "%%": "For R's %% and %/%, write % and //.",
    "%/%": "For R's %% and %/%, write % and //.",
    "as.": "To convert a column, write C(x) or x.astype(float).",
    "is.na": "For R's is.na(x), write x.isna().",
    "!": "For R's !, write ~.",
}


@dataclass(frozen=True)
class Expression:
    label: str
    """As formulaic spells it."""
    columns: tuple[Hashable, ...]
    source: str | None = None
    """The code, in which column i is `placeholder(i)`. None for a column as it stands."""
    fills: frozenset[Hashable] = frozenset()
    """The columns whose missing values the code looks for."""
    is_plain: bool = True
    """Whether it is a column, or C(column)."""

    @property
    def codes_a_column(self) -> bool:
        """Whether it is C(column), factor(column) or relevel(column), with any options."""
        node = syntax_tree(self.source or "None")
        is_marked = False
        while isinstance(node, ast.Call) and ast.unparse(node.func) in _MARKERS and node.args:
            node = node.args[0]
            is_marked = True
        return is_marked and len(self.columns) == 1 and ast.unparse(node) == placeholder(0)

    @property
    def only_finds_gaps(self) -> bool:
        """Whether it is x.isna() or the like, which is the same at every value of x."""
        return _GAP_MARKER.fullmatch(self.source or "") is not None

    def __str__(self) -> str:
        return self.label


def placeholder(position: int) -> str:
    return f"{PLACEHOLDER}{position}"


def syntax_tree(source: str) -> ast.expr:
    return ast.parse(source, mode="eval").body


def with_brackets_hidden(text: str) -> str:
    """formulaic's tokenizer would count the brackets in a label such as '(0, 1]'."""
    return _QUOTED.sub(lambda match: match[0].translate(str.maketrans(_BRACKETS, _HIDDEN)), text)


def with_brackets_shown(text: str) -> str:
    return text.translate(str.maketrans(_HIDDEN, _BRACKETS))


def by_spelling(columns: Iterable[Hashable]) -> dict[str, Hashable]:
    """Columns by the text that names them. An integer is named by its digits."""
    spellings: dict[str, Hashable] = {str(name): name for name in columns}
    return spellings | {name: name for name in columns if isinstance(name, str)}


def read_name(name: str, spellings: Mapping[str, Hashable]) -> Expression:
    owner, dot, _ = name.partition(".")
    if dot and name not in spellings and owner in spellings:  # such as date.dt.year
        return read_code(name, spellings)
    return Expression(name, (spellings.get(name, name),))


def read_code(text: str, spellings: Mapping[str, Hashable]) -> Expression:
    """Raises `ValueError` for code that Python cannot parse, or would misread."""
    inside = text.removeprefix("C(").removesuffix(")").strip()
    if text.startswith("C(") and inside in spellings:
        return Expression(f"C({inside})", (spellings[inside],), f"C({placeholder(0)})")
    tree, quoted = _parse(_with_rare_names_quoted(text, spellings))
    return _expression(tree, quoted, spellings)


def read_arguments(text: str, spellings: Mapping[str, Hashable]) -> list[Expression]:
    """The arguments of a call."""
    tree, quoted = _parse(_with_rare_names_quoted(text, spellings))
    if not isinstance(tree, ast.Call):
        raise ValueError(f"{text} must be one call.")
    arguments = [*tree.args, *(keyword.value for keyword in tree.keywords)]
    return [_expression(argument, quoted, spellings) for argument in arguments]


def _with_rare_names_quoted(text: str, spellings: Mapping[str, Hashable]) -> str:
    """Python reads some letters in a name as others, such as the micro sign as mu."""

    def quote(match: re.Match[str]) -> str:
        is_changed = match[0] in spellings and not unicodedata.is_normalized("NFKC", match[0])
        return f"`{match[0]}`" if is_changed else match[0]

    return re.sub(rf"{_QUOTED.pattern}|\w+", quote, text)


def _parse(text: str) -> tuple[ast.expr, dict[str, str]]:
    """The syntax tree, and the quoted name that each of its stand-ins replaces."""
    quoted: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        if match.lastgroup is None:
            return match[0]
        name = f"_quoted_{len(quoted)}"
        quoted[name] = match[0]
        return f" {name} "

    try:
        tree = syntax_tree(_QUOTED.sub(stand_in, text).strip())
    except SyntaxError as error:
        hints = (hint for mark, hint in _R_SPELLINGS.items() if mark in text)
        hint = next(hints, "A name with spaces or signs goes in backticks.")
        if text.startswith("."):
            hint = "Code that starts with a parenthesis goes inside I(), as in I((a - b).abs())."
        raise ValueError(f"{text} is not Python ({error.msg}). {hint}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare) and _has_bare_logic(node):
            raise ValueError(
                f"In {text}, Python takes & and | before a comparison. Put each comparison in "
                "parentheses, as in I((a > 0) & (b > 0))."
            )
        lists_values = isinstance(node, ast.Compare | ast.List | ast.Tuple | ast.Set)
        if lists_values and any(map(_joins_constants, ast.iter_child_nodes(node))):
            raise ValueError(
                f"In {text}, | or & between two numbers makes one number of their bits. For a "
                "choice of values, write I(k.isin([1, 3]))."
            )
        if isinstance(node, ast.Compare) and _compares_texts(node):
            raise ValueError(f"In {text}, two texts are compared. A column's name takes no quotes.")
        if isinstance(node, ast.BoolOp) and isinstance(node.values[0], ast.Constant):
            raise ValueError(
                f"In {text}, Python's 'or' and 'and' give one of the values that they join. For a "
                "choice of values, write I(k.isin([1, 3]))."
            )
    return tree, quoted


def _compares_texts(node: ast.Compare) -> bool:
    sides = node.left, *node.comparators
    return all(isinstance(side, ast.Constant) and isinstance(side.value, str) for side in sides)


def _joins_constants(node: ast.AST) -> bool:
    """Whether it is like `1 | 3` or `1 | 3 | 5`."""
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)):
        return False
    sides = node.left, node.right
    return all(isinstance(side, ast.Constant) or _joins_constants(side) for side in sides)


def _has_bare_logic(node: ast.Compare) -> bool:
    """Whether a side is `a & b` or `a | b` with no parentheses, which would shift its ends."""

    def is_logic(side: ast.expr) -> bool:
        return isinstance(side, ast.BinOp) and isinstance(side.op, ast.BitAnd | ast.BitOr)

    *middle, last = node.comparators
    return (
        (is_logic(node.left) and node.left.col_offset == node.col_offset)
        or (is_logic(last) and last.end_col_offset == node.end_col_offset)
        or any(map(is_logic, middle))
    )


def _expression(
    tree: ast.expr, quoted: Mapping[str, str], spellings: Mapping[str, Hashable]
) -> Expression:
    spelled = deepcopy(tree)
    for node in ast.walk(spelled):
        if isinstance(node, ast.Name):
            node.id = quoted.get(node.id, node.id)
    finder = _ColumnFinder(quoted, spellings)
    tree = finder.visit(tree)
    columns = tuple(finder.found)
    if isinstance(tree, ast.Name) and columns:
        return Expression(ast.unparse(spelled).strip("`"), columns)
    if any(map(_picks_by_label, ast.walk(tree))):
        raise ValueError(
            f"In {ast.unparse(spelled)}, [...] picks rows of a column by labels, which a formula "
            "does not keep. Work out that value first. For letters of each text, use g.str[0]."
        )
    source = ast.unparse(tree)
    tested = _tested_for_gaps(tree)
    fills = frozenset(name for name, own in finder.found.items() if own in tested)
    is_plain = source == f"C({placeholder(0)})"
    return Expression(ast.unparse(spelled), columns, source, fills, is_plain)


def _picks_by_label(node: ast.AST) -> bool:
    """Whether it is like z[0] or z.loc[0]."""
    match node:
        case ast.Subscript(
            value=ast.Name(id=name) | ast.Attribute(value=ast.Name(id=name), attr="loc" | "at"),
            slice=ast.Constant(),
        ):
            return name.startswith(PLACEHOLDER)
    return False


def _tested_for_gaps(tree: ast.expr) -> set[str]:
    """The names in x.fillna(0), pd.isna(x) and the like."""
    tested: list[ast.expr] = []
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Attribute(value=owner, attr=name)) if name in _FILLING:
                tested += [owner]
            case ast.Call(func=ast.Attribute(attr="fmax" | "fmin")):
                tested += node.args
            case ast.Call(func=ast.Attribute(value=owner, attr=name)) if name in GAP_TESTS:
                tested += [owner, *node.args[:1]]
    return {node.id for node in tested if isinstance(node, ast.Name)}


class _ColumnFinder(ast.NodeTransformer):
    """Puts a placeholder for each column. A name that is called is a function, as in R."""

    def __init__(self, quoted: Mapping[str, str], spellings: Mapping[str, Hashable]) -> None:
        self.quoted = quoted
        self.spellings = spellings
        self.found: dict[Hashable, str] = {}

    def _column(self, spelling: str) -> ast.Name:
        name = self.spellings.get(spelling, spelling)
        return ast.Name(self.found.setdefault(name, placeholder(len(self.found))), ast.Load())

    def _spelling(self, name: str) -> str | None:
        if name in self.spellings:
            return name
        if name.isascii():
            return None
        # Python normalises identifiers, so that the micro sign becomes a mu.
        return next((s for s in self.spellings if unicodedata.normalize("NFKC", s) == name), None)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.quoted:
            return self._column(self.quoted[node.id].strip("`"))
        spelling = self._spelling(node.id)
        return node if spelling is None else self._column(spelling)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        spelling = self._spelling(ast.unparse(node))
        return self._owner_visited(node) if spelling is None else self._column(spelling)

    def _owner_visited(self, node: ast.Attribute) -> ast.AST:
        is_module = isinstance(node.value, ast.Name) and node.value.id in _MODULES
        return node if is_module else self.generic_visit(node)

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        return self._within({argument.arg for argument in node.args.args}, node)

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        # The first iterable is outside the scope of the loop's names.
        first = node.generators[0]
        iterable = self.visit(first.iter)
        first.iter = ast.Constant(None)
        targets = [part for loop in node.generators for part in ast.walk(loop.target)]
        self._within({part.id for part in targets if isinstance(part, ast.Name)}, node)
        first.iter = iterable
        return node

    def _within(self, bound: set[str], node: ast.AST) -> ast.AST:
        outer = self.spellings
        self.spellings = {text: name for text, name in outer.items() if text not in bound}
        self.generic_visit(node)
        self.spellings = outer
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=name)]):
                return self._column(str(name))
            case ast.Call(func=ast.Name(id=name)) if self.quoted.get(name) == "as.factor":
                node.func = ast.Name("factor", ast.Load())
            case ast.Call(func=ast.Attribute() as method):
                self._owner_visited(method)
            case ast.Call(func=function) if not isinstance(function, ast.Name):
                node.func = self.visit(function)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node
