"""A model as one SQL query."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gputree import checks
from gputree.data.columns import Label
from gputree.export.dialects import DIALECTS, Dialect
from gputree.export.outputs import Exportable
from gputree.export.program import Program, Value
from gputree.export.sql_trees import TreeWriter, call_on_all
from gputree.notices import require
from gputree_kernels.inputs import Trees

# Databases limit the depth of an expression. Brackets would change the rounding of a sum, and with it
# the class of a row at a tie, so a long sum is carried on from step to step. DuckDB plans short ones sooner.
_FEWEST_TERMS, _MOST_TERMS = 10, 400  # in a step
_STEPS_PER_SUM = 100
_COMPARISONS = {"<": "<", "<=": "<=", ">": ">", ">=": ">=", "==": "=", "!=": "<>"}


def to_sql(model: Exportable, table: str | Sequence[str], dialect: str, keep: str | Sequence[str]) -> str:
    query = _Query(DIALECTS[checks.choice("dialect", dialect, DIALECTS)])
    path, kept = _names("table", table), _names("keep", keep)
    if not path:
        raise ValueError("table must name a table or a view")
    outputs = model.write(query)
    titles = [*kept, "prediction", *(f"prob_{label}" for label in model.schema.class_labels)]
    values = [*map(query.untouched, kept), outputs.prediction, *outputs.probabilities]
    return query.text(path, titles, values)


def _names(option: str, given: Any) -> list[str]:
    names = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{option} must be a name or a list of names, not {given!r}")
    return names


class _Result(NamedTuple):
    expression: str
    reads: list[Value]
    step: int


class _Query(Program):
    """A chain of SELECTs. Each result gets a name, in the first step after those of what it reads."""

    def __init__(self, dialect: Dialect) -> None:
        self._syntax = require("sqlglot", "sql", "to_sql").exp
        self._dialect = dialect
        self.target = dialect.title
        self._results: dict[Value, _Result] = {}
        self._named: dict[str, Value] = {}  # by expression
        self._columns: dict[str, None] = {}

    def _let(self, expression: str, *reads: Value) -> Value:
        if expression not in self._named:
            name = self._named[expression] = f"v{len(self._results)}"
            earlier = [value for value in reads if value in self._results]
            step = max((self._results[value].step + 1 for value in earlier), default=0)
            self._results[name] = _Result(expression, earlier, step)
        return self._named[expression]

    def _identifier(self, name: str) -> str:
        if not name or "\0" in name:
            raise self.refusal(f"the name {name!r}", "it is empty or holds a NUL character")
        return self._syntax.to_identifier(name, quoted=True).sql(self._dialect.sqlglot_name)

    def _literal(self, label: Label, what: str) -> str:
        if isinstance(label, float):
            return self.number(label)
        if not isinstance(label, str):
            return str(label).upper()
        if "\0" in label:
            raise self.refusal(what, f"{label!r} holds a NUL character")
        return self._syntax.Literal.string(label).sql(self._dialect.sqlglot_name)

    def _source(self, name: str) -> str:
        """Qualified, or SQLite would take the name of a column that does not exist for a text."""
        self._columns[name] = None
        return f"t.{self._identifier(name)}"

    def untouched(self, name: str) -> Value:
        return self._let(self._source(name))

    def number(self, value: float) -> Value:
        return self._dialect.number(float(value))

    def column(self, name: str, kind: str) -> Value:
        if kind not in self._dialect.columns:
            raise self.refusal(f"the column {name!r}", f"it has no type for a {kind}; fit it as a number")
        value = self._dialect.columns[kind].format(self._source(name))
        return self._let(value if kind == "text" else self._dialect.nan_as_null(value))

    def apply(self, operation: str, *arguments: Value) -> Value:
        dialect = self._dialect
        if operation in _COMPARISONS:
            return self._truth(f" {_COMPARISONS[operation]} ".join(arguments), *arguments)
        if operation not in dialect.operations:
            raise self.refusal("a term with %% or %/%", "it has no exact remainder of floats")
        expression = dialect.operations[operation].format(*arguments, inf=dialect.infinity)
        return self._let(dialect.nan_as_null(f"CAST({expression} AS {dialect.double})"), *arguments)

    def _truth(self, condition: str, *reads: Value) -> Value:
        return self._let(f"CAST(CAST({condition} AS INTEGER) AS {self._dialect.double})", *reads)

    def choose(self, condition: Value, then: Value, otherwise: Value) -> Value:
        expression = f"CASE WHEN {condition} = 1 THEN {then} ELSE {otherwise} END"
        return self._let(expression, condition, then, otherwise)

    def is_missing(self, value: Value, is_text: bool = False) -> Value:
        return self._truth(f"{value} IS NULL", value)

    def same_text(self, first: Value, second: Value) -> Value:
        return self.apply("==", first, second)

    def _switch(self, value: Value, cases: Iterable[tuple[object, object]], *reads: Value) -> Value:
        whens = " ".join(f"WHEN {key} THEN {result}" for key, result in cases)
        return self._let(f"CASE {value} {whens} END", value, *reads)

    def look_up(self, value: Value, codes: dict[str, int] | dict[float, int], what: str) -> Value:
        return self._switch(value, ((self._literal(key, what), code) for key, code in codes.items()))

    def total(self, values: Sequence[Value], weights: Sequence[float] | None = None) -> Value:
        terms = list(values)
        if weights is not None:
            terms = [f"{self.number(weight)} * {term}" for weight, term in zip(weights, terms, strict=True)]
        return self._sum(terms, values)

    def _sum(self, terms: list[str], reads: Sequence[Value]) -> Value:
        so_far: list[Value] = []
        length = min(max(len(terms) // _STEPS_PER_SUM, _FEWEST_TERMS), _MOST_TERMS)
        for start in range(0, len(terms), length):
            expression = "\n    + ".join(so_far + terms[start : start + length])
            so_far = [self._let(expression, *so_far, *reads)]
        return so_far[0]

    def largest(self, values: Sequence[Value]) -> Value:
        return self._let(call_on_all(self._dialect.greatest, list(values)), *values)

    def first_largest(self, values: Sequence[Value]) -> Value:
        return self._switch(self.largest(values), ((value, at) for at, value in enumerate(values)), *values)

    def label(self, position: Value, labels: Sequence[Label]) -> Value:
        return self._switch(position, enumerate(self._literal(label, "a class") for label in labels))

    def add_up(
        self, trees: Trees, variables: dict[int, Value], terms: np.ndarray, per_round: int
    ) -> list[Value]:
        tested = {
            at: self._let(f"CAST({value} + 1 AS INTEGER)", value) if trees.n_levels[at] else value
            for at, value in variables.items()
        }
        reads = list(tested.values())

        def set_aside(expression: str) -> Value:
            reads.append(self._let(expression, *reads))
            return reads[-1]

        writer, sums = TreeWriter(trees, tested, self._dialect, set_aside), []
        for column in terms.T:
            own_terms = column.tolist()
            for roots in trees.roots.reshape(-1, per_round).T.tolist():
                sums.append(self._sum([writer.expression(root, own_terms) for root in roots], reads))
        return sums

    def _check_distinct(self, names: Iterable[str]) -> None:
        seen: dict[bytes, str] = {}
        for name in names:
            if (folded := self._dialect.folded(name)) in seen:
                raise self.refusal(f"the columns {seen[folded]!r} and {name!r}", "it takes them for one")
            seen[folded] = name

    def text(self, path: list[str], titles: list[str], values: list[Value]) -> str:
        """The query that selects some values, under their titles, for each row of a table."""
        self._check_distinct(self._columns)
        self._check_distinct(titles)
        n_steps = 1 + max(self._results[value].step for value in values)
        wanted_until = defaultdict(int, dict.fromkeys(values, n_steps))
        selected: list[list[str]] = [[] for _ in range(n_steps)]
        for name, result in reversed(self._results.items()):
            if name in wanted_until:
                selected[result.step].append(f"{result.expression} AS {name}")
                for step in range(result.step + 1, wanted_until[name]):
                    selected[step].append(name)
                for value in result.reads:
                    wanted_until[value] = max(wanted_until[value], result.step)
        prefix = "stage" if path[-1].lower().startswith("step") else "step"  # a step would hide the table
        source, steps = ".".join(map(self._identifier, path)) + " AS t", []
        for number, columns in enumerate(selected, 1):
            listed = ",\n    ".join(reversed(columns))
            steps.append(
                f"{prefix}{number} AS (\n  SELECT\n    {listed}\n  FROM {source}{self._dialect.fence}\n)"
            )
            source = f"{prefix}{number}"
        named = (f"{value} AS {self._identifier(title)}" for title, value in zip(titles, values, strict=True))
        return f"WITH {', '.join(steps)}\nSELECT {', '.join(named)}\nFROM {source}"
