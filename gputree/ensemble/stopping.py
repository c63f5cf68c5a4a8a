"""Choosing an ensemble's size on a validation table."""

from typing import Any

import numpy as np

from gputree import checks
from gputree.data.schema import Schema
from gputree.engine.forest import Rows
from gputree.ensemble import scoring
from gputree.ensemble.additive import Additive, Tally
from gputree_kernels.cpu.backend import CpuBackend


class Validation:
    """Follows the error on a validation table, and ends the rounds when it has stopped falling."""

    def __init__(self, schema: Schema, threads: int, validation: Any = None, patience: Any = None) -> None:
        self._patience = np.inf if patience is None else checks.whole("patience", patience, 1)
        if validation is None:
            raise ValueError("patience needs a validation table")
        table, y = scoring.as_pair(validation)
        if y is None and schema.response_term is None:
            raise ValueError("validation must be a pair (X, y), as the training data is")
        x, self._table = scoring.read_labelled(schema, table, y)
        self._rows, self._best = Rows(x, CpuBackend(threads)), 0
        self.errors: list[float] = []

    def should_stop(self, newest: Additive) -> bool:
        if not self.errors:
            self._tally = Tally(newest, self._rows)
            self._observed = newest.criterion.observe(self._table.response)
        values = newest.decide(self._tally.add(newest), len(self.errors) + 1)
        self.errors.append(
            scoring.average(scoring.losses(newest, self._observed, values), self._table.weights)
        )
        if self.errors[-1] < self.errors[self._best]:
            self._best = len(self.errors) - 1
        return len(self.errors) - 1 - self._best >= self._patience
