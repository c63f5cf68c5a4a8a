"""A model's variables as steps of a program: the export of `Schema.encode`."""

import datetime
import math
from typing import NamedTuple

import numpy as np

from gputree.data.columns import LABELLED, Column, Label, spelling
from gputree.data.expressions import as_time, evaluate
from gputree.data.formula import Expression
from gputree.data.schema import Schema, Variable
from gputree.data.times import parse_times
from gputree.export.program import Program, Value

_WRAPPERS = ("(", "I")
_FACTORS = ("factor", "as.factor", "ordered", "as.ordered")
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_LOG_BASES = {"log2": 2, "log10": 10}
_ROUNDED = ("exp", "log", "log1p", *_LOG_BASES)  # libraries differ in the last bit of these
_TIMES = ("date", "duration")
_LARGEST_EXACT_INTEGER = 2**53


class _Part(NamedTuple):
    """An exported expression. `kind` is the schema's for a column, and "number" for all that is computed."""

    value: Value
    kind: str = "number"


def export_variable(program: Program, schema: Schema, at: int, cuts: np.ndarray) -> tuple[Value, np.ndarray]:
    """A number to split on, which for a factor is its level's code; and the variable's cuts on that number.

    The logarithms of two libraries can lie on either side of a cut. So a term such as log(x) is not
    computed: x is compared with the least value that `predict` would send above the cut.
    """
    variable, term = schema.variables[at], schema.terms[at]
    writer = _TermWriter(program, schema, variable)
    if variable.kind in LABELLED:
        return writer.codes(term), cuts
    inner = term
    while variable.kind == "numeric" and _rises_with_first_argument(inner):
        inner = inner.arguments[0]
    value = writer.write(inner).value
    least = _least_reaching(term, inner, np.append(cuts, -np.inf))
    if least[-1] > -np.inf:  # below this, the term is undefined
        is_defined = program.apply(">=", value, program.number(least[-1]))
        value = program.choose(is_defined, value, program.number(math.nan))
    return value, least[:-1]


def export_offset(program: Program, schema: Schema, term: Expression) -> Value:
    return _TermWriter(program, schema, Variable(term.name, "numeric")).write(term).value


def _rises_with_first_argument(term: Expression) -> bool:
    if len(term.arguments) == 1:
        return term.operation in (*_WRAPPERS, *_ROUNDED, "sqrt")
    floors = {"+": -math.inf, "-": -math.inf, "*": 0, "/": 0, "log": 1}
    constant = term.arguments[1].value if term.operation in floors else None
    return isinstance(constant, float) and floors[term.operation] < constant < math.inf


def _least_reaching(term: Expression, inner: Expression, cuts: np.ndarray) -> np.ndarray:
    """For each cut, the least value of `inner` at which `term` is at least the cut, found by bisection."""
    if term is inner:
        return cuts

    def as_float(ranks: np.ndarray) -> np.ndarray:  # floats of one sign are ordered as their bits are
        return np.copysign(np.abs(ranks).view(np.float64), ranks)

    def around_column(part: Expression) -> Expression:
        if part is inner:
            return Expression("column", "x", ("x",))
        return part._replace(arguments=(around_column(part.arguments[0]), *part.arguments[1:]))

    outer = around_column(term)
    high = np.full(len(cuts), np.inf).view(np.int64)
    low = -high
    while (low < high).any():
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        reached = _evaluate_at(outer, as_float(middle)) >= cuts
        high = np.where(reached, middle, high)
        low = np.where(reached, low, middle + 1)
    return as_float(high)


def _evaluate_at(term: Expression, values: np.ndarray) -> np.ndarray:
    return evaluate(term, lambda _: Column("numeric", values), quiet=True).floats()


def _is_rounded(term: Expression) -> bool:
    return term.operation in _ROUNDED or any(map(_is_rounded, term.arguments))


def _unwrapped(term: Expression) -> Expression:
    """Without what changes neither a value nor a label."""
    return _unwrapped(term.arguments[0]) if term.operation in (*_WRAPPERS, *_FACTORS) else term


def _spellings(labels: tuple[Label, ...]) -> dict[str, int]:
    """By text, the position of the label that it stands for."""
    codes: dict[str, int] = {}
    for code, label in enumerate(labels):
        if isinstance(label, bool):
            codes |= {str(label).lower(): code, str(int(label)): code}
        elif not isinstance(label, str):
            codes[str(float(label))] = code
    return codes | {spelling(label): code for code, label in enumerate(labels)}


class _TermWriter:
    """Writes one variable's term, with the meaning that `evaluate` gives it."""

    def __init__(self, program: Program, schema: Schema, variable: Variable) -> None:
        self._program = program
        self._kinds = schema.column_kinds
        self._variable = variable
        self._what = f"the predictor {variable.name!r}"

    def codes(self, term: Expression) -> Value:
        program, levels = self._program, self._variable.levels
        part = self.write(_unwrapped(term))
        if part.kind == "text":
            textless = datetime.date | datetime.timedelta | datetime.time | bytes
            if any(isinstance(each, textless) for each in self._variable.originals.values()):
                raise program.refusal(self._what, "its categories are times or bytes; fit them as text")
            return program.look_up(part.value, _spellings(levels), self._what)
        if _is_rounded(term):
            raise program.refusal(self._what, "its levels depend on the last bit of a logarithm or exp")
        if part.kind in _TIMES:
            labels = Column("factor", np.arange(len(levels)), levels)
            numbers = parse_times(labels, part.kind, self._variable.name).values.tolist()
        elif any(isinstance(level, str) and level not in ("inf", "-inf") for level in levels):
            raise program.refusal(self._what, "its levels are computed dates or durations")
        elif any(isinstance(level, int) and abs(level) >= _LARGEST_EXACT_INTEGER for level in levels):
            raise program.refusal(self._what, "a level is too large for a float64; fit the column as text")
        else:
            numbers = list(map(float, levels))
        return program.look_up(part.value, {key: code for code, key in enumerate(numbers)}, self._what)

    def write(self, term: Expression) -> _Part:
        program, operation = self._program, term.operation
        if operation == "column":
            kind = self._kinds[term.name]
            return _Part(program.column(term.name, kind), kind)
        if not term.columns:
            return _Part(program.number(_evaluate_at(term, np.empty(0))[0]))
        if operation in _WRAPPERS:
            return self.write(term.arguments[0])
        if operation == "is.na":
            part = self.write(_unwrapped(term.arguments[0]))
            return _Part(program.is_missing(part.value, part.kind == "text"))
        if operation in _FACTORS:
            raise program.refusal(self._what, f"{term.text} is inside another expression")
        if operation in _COMPARISONS:
            return _Part(self._compare(term))
        values = [self.write(argument).value for argument in term.arguments]
        if operation in ("!", "&", "|"):
            return _Part(self._logic(operation, values))
        return _Part(self._calculate(term, *values))

    def _compare(self, term: Expression) -> Value:
        program = self._program
        texts = [_unwrapped(each) for each in term.arguments if self._is_text(_unwrapped(each))]
        if not texts:
            return program.apply(term.operation, *map(self._comparable, term.arguments, term.arguments[::-1]))
        if term.operation not in ("==", "!="):
            raise program.refusal(self._what, f"the model does not keep the order that {term.text} needs")
        first = self.write(texts[0]).value
        constants = [_unwrapped(each).value for each in term.arguments if not each.columns]
        if len(texts) == 2:
            equal = program.same_text(first, self.write(texts[1]).value)
        elif constants and constants[0] is not None:
            code = program.look_up(first, _spellings((constants[0],)), self._what)
            found = self._negate(program.is_missing(code))
            equal = program.choose(program.is_missing(first, True), program.number(math.nan), found)
        else:
            raise program.refusal(self._what, f"{term.text} compares text with numbers")
        return equal if term.operation == "==" else self._negate(equal)

    def _is_text(self, term: Expression) -> bool:
        return term.operation == "column" and self._kinds[term.name] == "text"

    def _comparable(self, side: Expression, other: Expression) -> Value:
        """One side of a comparison of numbers, in which quoted text stands for a date or a duration."""
        if not isinstance(_unwrapped(side).value, str):
            return self.write(side).value
        empty = {
            name: Column(kind if kind in _TIMES else "numeric", np.zeros(1))
            for name, kind in self._kinds.items()
        }
        kind = evaluate(other, empty.__getitem__, quiet=True).kind
        if kind not in _TIMES:
            raise self._program.refusal(self._what, f"{other.text} is compared with the text {side.text}")
        return self._program.number(as_time(side, evaluate(side, empty.__getitem__), kind).values[0])

    def _negate(self, value: Value) -> Value:
        return self._program.apply("==", value, self._program.number(0))

    def _logic(self, operation: str, values: list[Value]) -> Value:
        program = self._program
        if operation == "!":
            return self._negate(values[0])
        # One false settles `&`, and one true settles `|`, even if the other side is missing.
        settled = program.number(operation == "|")
        left, right = (program.apply("!=", value, program.number(0)) for value in values)
        result = program.apply("*", left, right)
        for side in left, right:
            result = program.choose(program.apply("==", side, settled), settled, result)
        return result

    def _calculate(self, term: Expression, first: Value, second: Value | None = None) -> Value:
        apply, number, operation = self._program.apply, self._program.number, term.operation
        if second is None:
            if operation in ("+", "-"):
                return apply("*", first, number(1 if operation == "+" else -1))
            if operation in _LOG_BASES:
                return self._logarithm(first, _LOG_BASES[operation])
            return self._log1p(first) if operation == "log1p" else apply(operation, first)
        if operation == "log":
            return apply("/", apply("log", first), apply("log", second))
        if operation == "^" and term.arguments[1].value == 2:
            return apply("*", first, first)
        if operation in ("%%", "%/%"):
            return self._divide_whole(operation, first, second)
        return apply(operation, first, second)

    def _logarithm(self, value: Value, base: int) -> Value:
        """Exact at the powers of the base, as NumPy's is."""
        apply, number = self._program.apply, self._program.number
        rough = apply("/", apply("log", value), number(math.log(base)))
        whole = apply("floor", apply("+", rough, number(0.5)))
        return self._program.choose(apply("==", apply("^", number(base), whole), value), whole, rough)

    def _log1p(self, value: Value) -> Value:
        """The logarithm, less what rounding 1 + x has added to it."""
        program = self._program
        apply, one = program.apply, program.number(1)
        shifted = apply("+", value, one)
        rough = apply("log", shifted)
        excess = apply("/", apply("-", apply("-", shifted, one), value), shifted)
        return program.choose(program.is_missing(excess), rough, apply("-", rough, excess))

    def _divide_whole(self, operation: str, dividend: Value, divisor: Value) -> Value:
        """The remainder, which has the divisor's sign, or the quotient that goes with it."""
        apply, choose, zero = self._program.apply, self._program.choose, self._program.number(0)
        rest = apply("fmod", dividend, divisor)
        wraps = choose(apply("<", divisor, zero), apply(">", rest, zero), apply("<", rest, zero))
        if operation == "%%":
            return choose(wraps, apply("+", rest, divisor), rest)
        quotient = apply("-", apply("/", apply("-", dividend, rest), divisor), wraps)
        whole = apply("floor", quotient)
        whole = choose(
            apply(">", apply("-", quotient, whole), self._program.number(0.5)),
            apply("+", whole, self._program.number(1)),
            whole,
        )
        return choose(apply("==", divisor, zero), apply("/", dividend, divisor), whole)
