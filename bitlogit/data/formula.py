"""A formula's text, as the declarative values that nodes get in its place.

formulaic splits the text into terms, and Python's parser gives each variable's syntax tree. Neither evaluates
anything: a tree is matched against the closed list of transforms, and whatever doesn't match is refused.
"""

import ast
import keyword
import math
import re
from itertools import pairwise
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from bitlogit.data.model_spec import MAX_ORDER
from bitlogit.data.readers.spelling import key, quoted, tidy
from bitlogit.data.transforms import MAX_KNOTS, Step, objection
from bitlogit.errors import InputError
from bitlogit.protocol.limits import MAX_DIM

MAX_CHARACTERS = 20_000
MAX_EXPANSION = 2**16
"""Products of terms that formulaic may be asked to make. Each `*` can double them."""

FUNCTIONS = {
    "I": (),
    "log": (Step("log"),),
    "log2": (Step("log"), Step("multiply", 1 / math.log(2))),
    "log10": (Step("log"), Step("multiply", 1 / math.log(10))),
    "log1p": (Step("add", 1), Step("log")),
    "sqrt": (Step("power", 0.5),),
}
ALLOWED = "Use a column, C(x, base=...), log(x), sqrt(x), I(x**2), ns(x, df=3) or ns(x, knots=[...])."
_KEYWORDS = "|".join(sorted(set(keyword.kwlist) - {"True", "False", "in"}))
_STRING_OR_NAME = re.compile(rf"""('[^']*'|"[^"]*")|`([^`]*)`|(?<![\w.])({_KEYWORDS})(?![\w.])""")
_DISGUISED = re.compile(r"\b_quoted_((?:[0-9a-f]{2})*)_")


class Expression(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A variable as the formula asks for it, before the survey has given it levels, a scale or knots."""

    name: str
    column: str
    steps: tuple[Step, ...] = ()
    categorical: bool = False
    base: str | None = None
    df: int = 0  # of a spline
    knots: tuple[float, ...] = ()  # the inner ones, if the user gave them
    boundary: tuple[float, ...] = ()

    @property
    def needs_numbers(self) -> bool:
        return bool(self.steps or self.df)

    @property
    def meaning(self) -> "Expression":
        """Equal for two spellings of one variable."""
        return replace(self, name="", column=key(self.column))


class Formula(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    expressions: tuple[Expression, ...]
    terms: tuple[tuple[int, ...], ...]  # the expressions of each, by number; main effects come first
    intercept: bool = True

    def __post_init__(self) -> None:
        """At a node these come from the coordinator."""
        used = {number for term in self.terms for number in term}
        listed = all(not objection(item.steps) and 0 <= item.df < MAX_KNOTS for item in self.expressions)
        small = len(self.terms) <= MAX_DIM and all(0 < len(term) <= MAX_ORDER for term in self.terms)
        if not (listed and small and used == set(range(len(self.expressions)))):
            raise ValueError("The formula is malformed.")


def parse_formula(text: str) -> tuple[str, Formula]:
    """The label, and the model."""
    left, right = _split(text)
    label = _expression(left[0][0]) if [len(term) for term in left] == [1] else None
    if label is None or label != Expression(label.column, label.column):
        raise InputError("The formula needs one column, the label, to the left of its ~.")
    numbers: dict[Expression, int] = {}  # by meaning, so that two spellings are one variable
    expressions: list[Expression] = []
    terms: dict[frozenset[int], tuple[int, ...]] = {}
    for factors in right:
        term = []
        for expression in (_expression(factor) for factor in factors if not _is_one(factor)):
            term.append(numbers.setdefault(expression.meaning, len(numbers)))
            expressions += [expression] * (len(numbers) - len(expressions))
        terms.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
    intercept = terms.pop(frozenset(), None) is not None
    if len(terms) > MAX_DIM or any(len(term) > MAX_ORDER for term in terms):
        raise InputError(
            f"A formula can have {MAX_DIM:,} terms, of up to {MAX_ORDER} variables each. Cross fewer of them."
        )
    formula = Formula(tuple(expressions), tuple(sorted(terms.values(), key=len)), intercept)
    _check(label.column, formula)
    return label.column, formula


def _split(text: str) -> tuple[list[Any], list[Any]]:
    """Each side's terms, as lists of formulaic's factors."""
    # Imported here, since it brings in pandas.
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.algos.tokenize import tokenize

    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The formula has over {MAX_CHARACTERS:,} characters. Use `columns` in its place.")
    disguised = _STRING_OR_NAME.sub(lambda found: found[1] or _disguise(found[2] or found[3] or ""), text)
    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.TWOSIDED)
    try:
        _check_tokens([(token.token, token.kind and token.kind.value) for token in tokenize(disguised)])
        sides = parser.get_terms(disguised)
        return [list(term.factors) for term in sides.lhs], [list(term.factors) for term in sides.rhs]
    except InputError:
        raise
    except FormulaicError as error:
        cause = _plain(str(error).split("\n")[0]).replace("`", '"').removesuffix(".")
    except (AttributeError, LookupError, RecursionError, SyntaxError, TypeError, ValueError):
        cause = "A term is malformed"
    raise InputError(
        f"The formula {quoted(text)} can't be read. {cause}. "
        "Put backticks round a name that has spaces or signs."
    )


def _check_tokens(tokens: list[tuple[str, str | None]]) -> None:
    """Refuse what formulaic would take for something else without a word, or take for ever to expand."""
    operators = [text for text, kind in tokens if kind == "operator"]
    if "".join(operators).count("~") != 1 or "~" in tokens[0][0]:
        raise InputError('The formula needs one ~, with the label before it, as in "y ~ age + sex".')
    if any(text == "." for text, _ in tokens):
        raise InputError('A formula has no ".". Name the columns, or pass `label` alone to fit them all.')
    for (name, kind), sign, (power, _) in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if sign in (("**", "operator"), ("^", "operator")) and kind in ("name", "python"):
            raise InputError(
                f"In a formula, {quoted(_plain(name) + sign[0] + power)} is a term crossed with itself, "
                f"which is that term. For the power, write {quoted(f'I({_plain(name)}**{power})')}."
            )
    if _most_terms(tokens) > MAX_EXPANSION:
        raise InputError(
            f"The formula has far more terms than the limit of {MAX_DIM:,}. Cross fewer of them."
        )


def _most_terms(tokens: list[tuple[str, str | None]]) -> float:
    """A bound on the products that expanding the formula makes."""
    sums, products, operator = [0.0], [1.0], "+"  # for each open bracket
    latest = 0.0
    for text, kind in tokens:
        if kind == "operator":
            operator = text
            if text.strip("+-~") != text:
                sums[-1], products[-1] = sums[-1] + products[-1], 1.0
        elif kind == "context" and text in "([":
            sums, products = [*sums, 0.0], [*products, 1.0]
        elif operator in ("**", "^") and kind == "value":
            products[-1] *= min(latest, MAX_EXPANSION) ** (min(float(text), 64) - 1)
        else:
            latest = sums.pop() + products.pop() if kind == "context" else 1.0
            products[-1] *= latest + (operator == "*")
    return sum(sums) + sum(products)


def _disguise(name: str) -> str:
    """A quoted name, or one that Python keeps for itself, as a name that both parsers take."""
    return f"_quoted_{name.encode(errors='replace').hex()}_"


def _plain(text: str) -> str:
    return tidy(_DISGUISED.sub(lambda found: bytes.fromhex(found[1]).decode(errors="replace"), text))


def _is_one(factor: Any) -> bool:
    return bool(factor.eval_method.value == "literal" and factor.expr == "1")


def _expression(factor: Any) -> Expression:
    text = _plain(factor.expr)
    if factor.eval_method.value == "lookup":
        return Expression(text, text)
    try:
        expression = _match(ast.parse(factor.expr, mode="eval").body)
    except InputError as error:
        raise InputError(f"The term {quoted(text)} {error}") from None
    except (ArithmeticError, RecursionError, SyntaxError, TypeError, ValueError):
        raise InputError(f"The term {quoted(text)} is not one that a formula can have. {ALLOWED}") from None
    if reason := objection(expression.steps):
        raise InputError(f"The term {quoted(text)} {reason}. Make it a column in the sites' files.")
    if not expression.needs_numbers:
        return expression
    name = re.sub(r"\b(np|numpy)\.(?=\w+\()", "", factor.expr).replace(" ** ", "**")
    return replace(expression, name=_plain(name if re.fullmatch(r"\w+\(.*\)", name) else f"I({name})"))


def _match(tree: ast.expr) -> Expression:
    match tree:
        case ast.Call(ast.Name("C"), [inner, *contrast], keywords):
            column, steps = _steps(inner)
            if steps:
                raise ValueError
            return Expression(column, column, categorical=True, base=_base(contrast, keywords))
        case ast.Call(ast.Name("ns"), [inner, *df], keywords) if len(df) <= 1:
            options = [*(("df", value) for value in df), *((word.arg, word.value) for word in keywords)]
            column, steps = _steps(inner)
            return _spline(Expression(column, column, steps), **{str(k): _literal(v) for k, v in options})
    column, steps = _steps(tree)
    return Expression(column, column, steps)


def _base(contrast: list[ast.expr], keywords: list[ast.keyword]) -> str | None:
    """patsy's `Treatment(...)` means the same as `base=`."""
    match [*contrast, *keywords]:
        case []:
            return None
        case [
            ast.keyword("base", level)
            | ast.Call(ast.Name("Treatment"), [level], [])
            | ast.Call(ast.Name("Treatment"), [], [ast.keyword("reference", level)])
        ]:
            base = _literal(level)
            return base if isinstance(base, str) else str(base).lower().removesuffix(".0")
    raise ValueError


def _spline(inner: Expression, df: Any = None, knots: Any = None, boundary: Any = ()) -> Expression:
    if (df is None) == (knots is None):
        raise InputError("needs either df or knots, as in ns(x, df=3) or ns(x, knots=[40, 60]).")
    knots = [knots] if isinstance(knots, int | float) else knots or []
    inner_knots, outer = (tuple(sorted(value + 0.0 for value in given)) for given in (knots, boundary))
    df = len(inner_knots) + 1 if df is None else df
    if type(df) is not int or not 1 <= df < MAX_KNOTS:
        raise InputError(f"needs a whole df from 1 to {MAX_KNOTS - 1}, which is one more than its knots.")
    edges = [-math.inf, *outer[:1], *inner_knots, *outer[1:], math.inf]
    if len(outer) not in (0, 2) or not all(low < high for low, high in pairwise(edges)):
        raise InputError("needs knots that differ, and a boundary of two numbers on either side of them.")
    return replace(inner, df=df, knots=inner_knots, boundary=outer)


def _steps(tree: ast.expr) -> tuple[str, tuple[Step, ...]]:
    """The column at the heart of a tree, and what is done to it from the inside out."""
    more: tuple[Step, ...]
    match tree:
        case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
            return _plain(name), ()
        case ast.Attribute(owner, attribute) if isinstance(owner, ast.Name | ast.Attribute):
            return f"{_steps(owner)[0]}.{attribute}", ()  # such as Sepal.Length
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np" | "numpy"), name), [inner], []) if (
            name in FUNCTIONS
        ):
            more = FUNCTIONS[name]
        case ast.BinOp(ast.Constant() as number, ast.Add() | ast.Mult() as sign, inner):
            more = (_arithmetic(sign, number),)
        case ast.BinOp(ast.Constant(1), ast.Div(), inner):
            more = (Step("power", -1),)
        case ast.BinOp(ast.BinOp(), ast.BitXor()) | ast.BinOp(_, ast.BitXor(), ast.BinOp()):
            raise InputError("uses ^ beside other signs, where it is ambiguous. Write ** for a power.")
        case ast.BinOp(inner, sign, operand):
            more = (_arithmetic(sign, operand),)
        case _:
            raise ValueError
    column, steps = _steps(inner)
    return column, steps + more


def _arithmetic(sign: ast.operator, operand: ast.expr) -> Step:
    match sign, _literal(operand) + 0.0:
        case ast.Add(), number:
            return Step("add", number)
        case ast.Sub(), number:
            return Step("add", -number)
        case ast.Mult(), number:
            return Step("multiply", number)
        case ast.Div(), number:
            return Step("multiply", 1 / number)
        case ast.Pow() | ast.BitXor(), number:
            return Step("power", number)
    raise ValueError


def _literal(tree: ast.expr) -> Any:
    match tree:
        case ast.Constant(str(value) | int(value) | float(value)):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
            return -number
        case ast.List(items) | ast.Tuple(items):
            return [_literal(item) for item in items]
    raise ValueError


def _check(label: str, formula: Formula) -> None:
    if not formula.terms and not formula.intercept:
        raise InputError("The formula has no term, and no intercept. Add one.")
    for expression in formula.expressions:
        column = quoted(expression.column)
        if key(expression.column) == key(label):
            raise InputError(f"The formula has the label {column} on both sides. Remove it from the right.")
        uses = sum(key(other.column) == key(expression.column) for other in formula.expressions)
        if expression.categorical and uses > 1:
            raise InputError(
                f"The formula has {column} in C() and in another form. Write it alike throughout."
            )
