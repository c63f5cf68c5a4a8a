"""Parse R model formulas into expression trees. Only whitelisted operators and functions get through."""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from gputree.limits import MAX_FORMULA_LENGTH, MAX_FORMULA_NESTING, MAX_FORMULA_OPERATORS

_NAME = r"(?:[A-Za-z_]|\.(?![0-9])|[^\s\x00-\x7f])(?:[A-Za-z0-9_.]|[^\s\x00-\x7f])*"
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)"
    rf"|(?P<name>{_NAME})"
    r"|(?P<quoted>`(?:[^`\\]|\\.)*+`)"
    r"""|(?P<text>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
    r"|(?P<symbol>%/%|%%|\*\*|[<>=!]=|[-+*/^<>!&|(),~:])"
    r"|(?P<other>\S)",
    re.DOTALL,
)
_is_name = re.compile(_NAME).fullmatch
# Python's `not`, `and` and `or` bind as loosely as R's `!`, `&` and `|`.
_PYTHON = {"^": "**", "%%": "%", "%/%": "//", "!": "not", "&": "and", "|": "or"}
_OPERATORS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^", ast.Mod: "%%",
    ast.FloorDiv: "%/%", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==",
    ast.NotEq: "!=", ast.And: "&", ast.Or: "|", ast.Not: "!", ast.USub: "-", ast.UAdd: "+",
}  # fmt: skip
_CONSTANTS = {"TRUE": True, "FALSE": False, "NA": None, "Inf": float("inf")}
_FUNCTIONS = (
    "I", "abs", "exp", "log", "log10", "log1p", "log2", "sqrt", "is.na",
    "factor", "as.factor", "ordered", "as.ordered",
)  # fmt: skip
_RESPONSES = ("cbind", "Surv")


class Expression(NamedTuple):
    """A node: `operation` is "column", "constant", "(", an operator or a function's name."""

    operation: str
    text: str  # as R writes it; parses back to an equal node
    columns: tuple[str, ...]
    arguments: tuple["Expression", ...] = ()
    value: str | float | None = None

    @property
    def name(self) -> str:
        """What rpart calls a variable: the text, but a plain column without its backticks."""
        return self.columns[0] if self.operation == "column" else self.text


class Term(NamedTuple):
    """One summand on the right of `~`: an expression, a group in parentheses, or None for `.`."""

    added: bool
    item: "Expression | list[Term] | None"


class Formula(NamedTuple):
    response: Expression
    terms: list[Term]


class _Token(NamedTuple):
    kind: str  # a group of _TOKEN, or the symbol itself
    text: str


@lru_cache(maxsize=1024)
def column(name: str) -> Expression:
    """The expression that reads one column."""
    plain = _is_name(name) and name != "." and name not in _CONSTANTS
    return Expression("column", name if plain else _quote(name, "`"), (name,))


def named_terms(terms: list[Term]) -> Iterator[Expression]:
    """The expressions that a formula writes out, whether it adds or removes them."""
    for _, item in terms:
        if isinstance(item, list):
            yield from named_terms(item)
        elif item is not None:
            yield item


@lru_cache(maxsize=64)
def parse_formula(text: str) -> Formula:
    tokens = _tokenize(text)
    tildes = [at for at, token in enumerate(tokens) if token.kind == "~"]
    if len(tildes) != 1 or tildes[0] == 0:
        raise ValueError(f"the formula {_shorten(text)} must have the form 'response ~ predictors'")
    return Formula(_expression(tokens[: tildes[0]], _RESPONSES), _terms(tokens[tildes[0] + 1 :]))


def parse_expression(text: str, *, response: bool = False) -> Expression:
    """Read back the `text` of an expression."""
    return _expression(_tokenize(text), _RESPONSES if response else ())


def _quote(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


def _unquote(text: str) -> str:
    return re.sub(r"""\\([\\`"'])""", r"\1", text[1:-1])


def _shorten(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")


def _show(tokens: list[_Token]) -> str:
    return _shorten(re.sub(r" (?=[(),:])|(?<=[(:]) ", "", " ".join(token.text for token in tokens)))


def _tokenize(text: str) -> list[_Token]:
    if len(text) > MAX_FORMULA_LENGTH:
        raise ValueError(f"the formula has {len(text):,} characters; the limit is {MAX_FORMULA_LENGTH:,}")
    tokens, depth = [], 0
    for match in _TOKEN.finditer(text):
        kind, word = str(match.lastgroup), match.group()
        if kind == "other":
            hint = "put a column name that has it in backticks"
            if word in "`'\"":
                hint = "it is never closed"
            elif word == "=":
                hint = "compare with ==, and give arguments by position"
            raise ValueError(f"unexpected {word!r} at character {match.start() + 1} of the formula: {hint}")
        depth += (word == "(") - (word == ")")
        if depth > MAX_FORMULA_NESTING:
            raise ValueError(f"the formula nests parentheses more than {MAX_FORMULA_NESTING} deep")
        if depth < 0 or (depth and word == "~"):
            break
        tokens.append(_Token(word if kind == "symbol" else kind, word))
    if depth:
        raise ValueError(f"the formula {_shorten(text)} has unbalanced parentheses")
    return tokens


def _outside_parentheses(tokens: list[_Token]) -> Iterator[tuple[int, str]]:
    depth = 0
    for at, token in enumerate(tokens):
        if token.kind in ("(", ")"):
            depth += 1 if token.kind == "(" else -1
        elif not depth:
            yield at, token.kind


def _terms(tokens: list[_Token]) -> list[Term]:
    """Split at `+` and `-` here, since `ast` cannot take a sum of thousands."""
    if not tokens:
        raise ValueError("the formula has no predictors after '~', or has empty parentheses")
    if tokens[0].kind not in ("+", "-"):
        tokens = [_Token("+", "+"), *tokens]
    signs = [at for at, kind in _outside_parentheses(tokens) if kind in ("+", "-")]
    terms = []
    for start, stop in pairwise([*signs, len(tokens)]):
        added, part = tokens[start].kind == "+", tokens[start + 1 : stop]
        outside = [kind for _, kind in _outside_parentheses(part)]
        if not part:
            raise ValueError(f"the formula has no term after a {tokens[start].text!r}")
        if {":", "*", "^", "**", "/"}.intersection(outside):
            raise ValueError(
                f"interaction terms such as {_show(part)} are not allowed, as a tree finds interactions "
                "itself: join predictors with +, and put arithmetic inside I()"
            )
        if not outside:
            terms.append(Term(added, _terms(_inside(part))))
        elif len(part) == 1 and part[0].text == ".":
            terms.append(Term(added, None))
        elif len(part) > 1 or part[0].text not in ("0", "1"):  # a tree has no intercept to add or remove
            term = _expression(part, ("offset",))
            if len(outside) > 1:
                raise ValueError(f"write the term {_shorten(term.text)} inside I()")
            terms.append(Term(added, term))
    return terms


def _inside(tokens: list[_Token]) -> list[_Token]:
    inner, depth = tokens[1:-1], 0
    for token in inner:
        depth += (token.kind == "(") - (token.kind == ")")
        if depth < 0:
            raise ValueError(f"cannot read {_show(tokens)} in the formula: an operator is missing")
    return inner


def _expression(tokens: list[_Token], outermost: tuple[str, ...]) -> Expression:
    """Parse one response or term. The functions in `outermost` may be called at its root only."""
    if len(tokens) == 1 and tokens[0].kind == "name" and tokens[0].text != ".":
        return column(tokens[0].text)
    if (
        sum(token.kind == token.text and token.kind not in (",", "(", ")") for token in tokens)
        > MAX_FORMULA_OPERATORS
    ):
        raise ValueError(f"{_show(tokens)} in the formula has more than {MAX_FORMULA_OPERATORS} operators")
    # Python sees no user text: an atom becomes `_<position>`, and a parenthesis a call of `_`.
    words = []
    for at, (kind, text) in enumerate(tokens):
        if kind in ("number", "name", "quoted", "text"):
            words.append(f"_{at}")
        elif kind == "(" and (at == 0 or tokens[at - 1].kind != "name"):
            words.append("_(")
        else:
            words.append(_PYTHON.get(text, text))
    try:
        expression = _convert(ast.parse(" ".join(words), mode="eval").body, tokens, outermost)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(
            f"cannot read {_show(tokens)} in the formula; a column name with spaces or symbols, "
            "or that starts with a digit, goes in backticks"
        ) from None
    if not expression.columns:
        raise ValueError(f"{_show(tokens)} in the formula names no column; quote column names with backticks")
    return expression


def _convert(node: ast.expr, tokens: list[_Token], outermost: tuple[str, ...] = ()) -> Expression:
    match node:
        case ast.Name(id=name):
            return _atom(tokens[int(name[1:])])
        case ast.Call(func=ast.Name(id="_"), args=[inner], keywords=[]):
            argument = _convert(inner, tokens)
            return _node("(", f"({argument.text})", argument)
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name != "_":
            function = tokens[int(name[1:])].text
            _check_call(function, len(arguments), outermost)
            parts = [_convert(argument, tokens) for argument in arguments]
            return _node(function, f"{function}({', '.join(part.text for part in parts)})", *parts)
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            symbol, argument = _OPERATORS[type(op)], _convert(operand, tokens)
            return _node(symbol, symbol + argument.text, argument)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
            return _binary(_OPERATORS[type(op)], _convert(left, tokens), _convert(right, tokens))
        case ast.BoolOp(op=op, values=[first, *others]):
            result = _convert(first, tokens)
            for other in others:
                result = _binary(_OPERATORS[type(op)], result, _convert(other, tokens))
            return result
    raise SyntaxError


def _check_call(function: str, n_arguments: int, outermost: tuple[str, ...]) -> None:
    if function not in _FUNCTIONS and function not in outermost:
        if function in (*_RESPONSES, "offset"):
            place = "a whole term after '~'" if function == "offset" else "the whole response"
            raise ValueError(f"{function}() in a formula must be {place}")
        known = ", ".join((*_FUNCTIONS, "offset", *_RESPONSES))
        raise ValueError(f"the function {_shorten(function)} is not allowed in a formula; these are: {known}")
    counts = {"log": (1, 2), "Surv": (2, 3), "cbind": (n_arguments or 1,)}.get(function, (1,))
    if n_arguments not in counts:
        raise ValueError(f"{function}() takes {' or '.join(map(str, counts))} argument(s), not {n_arguments}")


def _atom(token: _Token) -> Expression:
    if token.kind == "number":
        number = float(token.text.rstrip("L"))
        return Expression("constant", repr(number).removesuffix(".0").replace("inf", "Inf"), (), (), number)
    if token.kind == "text":
        text = _unquote(token.text)
        return Expression("constant", _quote(text, '"'), (), (), text)
    if token.text in _CONSTANTS:
        return Expression("constant", token.text, (), (), _CONSTANTS[token.text])
    if token.text == ".":
        raise ValueError("'.' in a formula must be a whole term after '~'")
    return column(_unquote(token.text) if token.kind == "quoted" else token.text)


def _binary(symbol: str, left: Expression, right: Expression) -> Expression:
    if symbol in ("%%", "%/%") and left.operation in ("*", "/"):  # in R, a * b %% c is a * (b %% c)
        return _binary(left.operation, left.arguments[0], _binary(symbol, left.arguments[1], right))
    gap = "" if symbol in ("/", "^", "%%", "%/%") else " "
    return _node(symbol, f"{left.text}{gap}{symbol}{gap}{right.text}", left, right)


def _node(operation: str, text: str, *arguments: Expression) -> Expression:
    columns = dict.fromkeys(name for argument in arguments for name in argument.columns)
    return Expression(operation, text, tuple(columns), arguments)
