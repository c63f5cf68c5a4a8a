"""A model as an ONNX graph."""

import json
import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

import gputree
from gputree.data.columns import Label
from gputree.data.formula import Expression
from gputree.data.schema import Schema
from gputree.export.onnx_trees import DESCENT, descent_tables
from gputree.export.outputs import Exportable
from gputree.export.program import Program, Value
from gputree.notices import require
from gputree_kernels.inputs import Trees

_IR_VERSION = 9
_OPSETS = {"": 20, "ai.onnx.ml": 4}
_MOST_BYTES = 2**31 - 2**24  # of the tables; a protocol buffer holds 2 GiB in all
_ROWS = "rows"
_ARITHMETIC = {
    "+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "^": "Pow",
    "abs": "Abs", "floor": "Floor", "exp": "Exp", "log": "Log", "sqrt": "Sqrt",
}  # fmt: skip
_COMPARISONS = {"<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual", "==": "Equal"}


def to_onnx(model: Exportable) -> Any:
    graph = _Graph(model.schema, model.offsets)
    outputs = model.write(graph)
    graph.add_output("prediction", outputs.prediction, [_ROWS])
    if outputs.probabilities:
        graph.add_output("prob", graph.stack(outputs.probabilities), [_ROWS, len(outputs.probabilities)])
    return graph.finish()


class _Graph(Program):
    """A value is a vector with an entry per row, or a scalar."""

    target = "ONNX"

    def __init__(self, schema: Schema, offsets: Sequence[Expression]) -> None:
        self._onnx = require("onnx", "onnx", "to_onnx")
        self._helper = self._onnx.helper
        self._schema = schema
        for_offsets = [name for term in offsets for name in term.columns]
        self._columns = list(dict.fromkeys([*schema.predictor_columns, *for_offsets]))
        self._nodes: list[Any] = []
        self._tables: list[Any] = []
        self._outputs: list[Any] = []
        self._label_types: dict[Value, int] = {}
        self._prefix = "gputree/"  # of all names but the columns' and the outputs'
        while any(name.startswith(self._prefix) for name in self._columns):
            self._prefix = f"_{self._prefix}"

    def _node(self, operator: str, *inputs: Value, **attributes: Any) -> Value:
        name = f"{self._prefix}v{len(self._nodes)}"
        self._nodes.append(self._helper.make_node(operator, inputs, [name], **attributes))
        return name

    def _table(self, values: Any, dtype: Any) -> Value:
        name = f"{self._prefix}c{len(self._tables)}"
        self._tables.append(self._onnx.numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def _as_number(self, value: Value) -> Value:
        return self._node("Cast", value, to=self._onnx.TensorProto.DOUBLE)

    def _for_each_row(self, value: Value) -> Value:
        return self._node("Expand", value, self._node("Shape", self._columns[0]))

    def stack(self, values: Sequence[Value]) -> Value:
        """Row x value."""
        axis = self._table([1], np.int64)
        columns = [self._node("Unsqueeze", self._for_each_row(value), axis) for value in values]
        return self._node("Concat", *columns, axis=1)

    def number(self, value: float) -> Value:
        return self._table(value, np.float64)

    def column(self, name: str, kind: str) -> Value:
        return name

    def apply(self, operation: str, *arguments: Value) -> Value:
        if operation in _ARITHMETIC:
            return self._node(_ARITHMETIC[operation], *arguments)
        if operation == "fmod":
            return self._node("Mod", *arguments, fmod=1)
        if operation == "!=":
            return self.apply("-", self.number(1), self.apply("==", *arguments))
        missing = [self._node("IsNaN", argument) for argument in arguments]
        return self._unless(missing, self._node(_COMPARISONS[operation], *arguments))

    def _unless(self, missing: list[Value], holds: Value) -> Value:
        return self._node("Where", self._node("Or", *missing), self.number(math.nan), self._as_number(holds))

    def _is_empty(self, text: Value) -> Value:
        return self._node("Equal", text, self._table("", object))

    def choose(self, condition: Value, then: Value, otherwise: Value) -> Value:
        return self._node("Where", self._node("Equal", condition, self.number(1)), then, otherwise)

    def is_missing(self, value: Value, is_text: bool = False) -> Value:
        return self._as_number(self._is_empty(value) if is_text else self._node("IsNaN", value))

    def same_text(self, first: Value, second: Value) -> Value:
        missing = [self._is_empty(first), self._is_empty(second)]
        return self._unless(missing, self._node("Equal", first, second))

    def look_up(self, value: Value, codes: dict[str, int] | dict[float, int], what: str) -> Value:
        if "" in codes:
            raise self.refusal(what, "it has the level '', which there means a missing value; rename it")
        keys = np.array(list(codes), object if isinstance(next(iter(codes)), str) else np.float64)
        tensor = self._onnx.numpy_helper.from_array
        return self._node(
            "LabelEncoder",
            value,
            domain="ai.onnx.ml",
            keys_tensor=tensor(keys),
            values_tensor=tensor(np.array(list(codes.values()), np.float64)),
            default_tensor=tensor(np.array([np.nan])),
        )

    def total(self, values: Sequence[Value], weights: Sequence[float] | None = None) -> Value:
        terms = self.stack(values)
        if weights is not None:
            terms = self._node("Mul", terms, self._table(weights, np.float64))
        running = self._node("CumSum", terms, self._table(1, np.int64))
        return self._node("Gather", running, self._table(-1, np.int64), axis=1)

    def largest(self, values: Sequence[Value]) -> Value:
        return reduce(lambda first, second: self._node("Max", first, second), values)

    def first_largest(self, values: Sequence[Value]) -> Value:
        return self._node("ArgMax", self.stack(values), axis=1, keepdims=0)

    def label(self, position: Value, labels: Sequence[Label]) -> Value:
        dtype = np.dtype({str: object, bool: bool, int: np.int64, float: np.float64}[type(labels[0])])
        whole = self._node("Cast", position, to=self._onnx.TensorProto.INT64)
        chosen = self._node("Gather", self._table(labels, dtype), whole)
        self._label_types[chosen] = self._helper.np_dtype_to_tensor_dtype(dtype)
        return chosen

    def add_up(
        self, trees: Trees, variables: dict[int, Value], terms: np.ndarray, per_round: int
    ) -> list[Value]:
        tables = descent_tables(trees, list(variables), terms, per_round)
        if sum(table.nbytes for table in tables.values()) > _MOST_BYTES:
            raise self.refusal(f"{len(trees.nodes):,} nodes", "a model holds at most 2 GiB")
        x = self.stack([*variables.values(), self.number(math.nan)])
        descent = self._onnx.parser.parse_graph(DESCENT)
        descent.initializer.extend(self._onnx.numpy_helper.from_array(tables[name], name) for name in tables)
        # Unless it is told their names, add_prefix_graph misses the tables that a loop reads.
        renamed = {table.name: self._prefix + table.name for table in descent.initializer}
        self._onnx.compose.add_prefix_graph(descent, self._prefix, inplace=True, name_map=renamed)
        self._nodes.append(self._helper.make_node("Identity", [x], [descent.input[0].name]))
        self._nodes += descent.node
        self._tables += descent.initializer
        return [
            self._node("Gather", descent.output[0].name, self._table(column, np.int64), axis=1)
            for column in range(terms.shape[1] * per_round)
        ]

    def add_output(self, name: str, value: Value, shape: list[Any]) -> None:
        if name in self._columns:
            raise self.refusal(f"the column {name!r}", "an output has that name")
        self._nodes.append(self._helper.make_node("Identity", [value], [name]))
        kind = self._label_types.get(value, self._onnx.TensorProto.DOUBLE)
        self._outputs.append(self._helper.make_tensor_value_info(name, kind, shape))

    def finish(self) -> Any:
        helper, types, kinds = self._helper, self._onnx.TensorProto, self._schema.column_kinds
        if "" in self._columns:
            raise self.refusal("the column ''", "an input must have a name")
        inputs = [
            helper.make_tensor_value_info(
                name, types.STRING if kinds[name] == "text" else types.DOUBLE, [_ROWS]
            )
            for name in self._columns
        ]
        model = helper.make_model(
            helper.make_graph(self._nodes, "gputree", inputs, self._outputs, self._tables),
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            producer_name="gputree",
            producer_version=gputree.__version__,
            doc_string=self._schema.formula,
        )
        if labels := self._schema.class_labels:
            helper.set_model_props(model, {"classes": json.dumps(labels)})
        return model
