"""What fitting, cross-validation, grids and files ask of a kind of ensemble."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from gputree import checks
from gputree.data.design import Design
from gputree.data.schema import Schema
from gputree.engine.control import TREE_OPTIONS, Control, read_options
from gputree.engine.devices import Resources
from gputree.engine.folds import check_seed
from gputree.engine.forest import Rows
from gputree.engine.growing import Engine
from gputree.engine.progress import Progress
from gputree.ensemble.additive import Additive
from gputree.limits import MAX_TREES
from gputree.methods import Classes, Criterion, fit_criterion, method_name
from gputree_kernels.inputs import Trees


@dataclass(eq=False)
class Run:
    """One ensemble to grow, on the rows in the mask `members` or on all. Growing fills in the last three."""

    learner: Any
    members: np.ndarray | None
    criterion: Criterion
    counts: np.ndarray
    start: Additive | None = None  # to grow on from
    watch: Callable[[Additive, int], bool] | None = None  # from a round and the size: whether to stop
    model: Additive | None = None
    n_clamped: int = 0  # rounds whose tree was no better than chance
    device: str = ""

    def model_of(self, trees: Trees, scale: np.ndarray) -> Additive:
        return self.learner.model(trees, scale, self.criterion, self.counts)


@dataclass(frozen=True, eq=False, kw_only=True)
class Learner(ABC):
    """The checked settings of one ensemble. A subclass adds a field for each option, and any saved state."""

    control: Control
    method: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)  # the method's
    mfinal: int = 100
    seed: int = 0

    name: ClassVar[str]
    fitted: ClassVar[Any]  # `Ensemble`, or a subclass with more members
    methods: ClassVar[tuple[str, ...]] = ("class", "anova", "poisson", "exp")
    sequential: ClassVar[bool] = False  # whether a round must wait for the one before
    shares_rounds: ClassVar[bool] = False  # whether runs of any settings advance in the same batches
    adds_offset: ClassVar[bool] = False  # whether its predictions include the formula's offset
    keeps_empty_rows: ClassVar[bool] = False  # whether it learns from rows that miss every predictor
    slim: ClassVar[bool] = False  # whether its models hold slim trees, which `engine/slim.py` makes
    by_vote: ClassVar[bool] = False  # as in `Additive`
    defaults: ClassVar[dict[str, Any]] = {"maxcompete": 0}  # where they differ from those of one tree
    readers: ClassVar[dict[str, Callable[[Any], Any]]] = {}  # they check its own options, which files keep
    keywords: ClassVar[tuple[str, ...]] = ()  # those of a fit that are not options, such as `validation`

    @classmethod
    def options(cls) -> frozenset[str]:
        return TREE_OPTIONS | {"mfinal", "seed", *cls.readers}

    @classmethod
    def method_name(cls, method: Any) -> str | None:
        """The method to read the table for, or None if the response is to decide."""
        name = method_name(method)
        if name not in (None, *cls.methods):
            given = "a user's own" if name == "user" else repr(name)
            raise ValueError(
                f"method must be {' or '.join(map(repr, cls.methods))} for {cls.name}, not {given}"
            )
        return cls.methods[0] if len(cls.methods) == 1 else name

    @classmethod  # noqa: B027
    def check_response(cls, schema: Schema) -> None:
        """Refuse a response that is seldom meant as it was read, where the caller named no method."""

    @classmethod
    def read(cls, options: Mapping[str, Any], schema: Schema, method: Any = None) -> Self:
        """Check the options. One that is None takes its default."""
        checks.known_options(options, cls.options())
        given = cls.defaults | {name: value for name, value in options.items() if value is not None}
        readers = {"mfinal": lambda size: checks.whole("mfinal", size, 1, MAX_TREES), "seed": check_seed}
        own = {name: read(given.pop(name)) for name, read in (readers | cls.readers).items() if name in given}
        control, parameters = read_options(given, schema.variables)
        return cls(control=control, method=cls.method_name(method), parameters=parameters, **own)

    def resized(self, mfinal: int) -> Self:
        return replace(self, mfinal=mfinal)

    @property
    def guessed_size(self) -> int:
        """If each run is to choose its own size, a guess at that; otherwise 0."""
        return 0

    def best_size(self, model: Additive) -> int:
        """The size to predict with, if there was no validation table."""
        return model.size

    def run(self, design: Design, members: np.ndarray | None = None, start: Additive | None = None) -> Run:
        """All the trees of a run have one criterion, settled on all its rows."""
        if start is not None:
            return Run(self, members, start.criterion, start.counts, start)
        rows = slice(None) if members is None else members
        weights = None if design.weights is None else design.weights[rows]
        if weights is not None and not weights.any():
            raise ValueError("xval puts every row of positive weight in one fold; give other folds")
        criterion = fit_criterion(self.method, design, self.parameters, design.weights, members)
        counts: np.ndarray = np.empty(0)
        if isinstance(criterion, Classes):
            counts = np.bincount(design.response.values[rows, 0].astype(np.intp), weights, criterion.n_totals)
        return Run(self, members, criterion, counts.astype(np.float64))

    def fit(self, run: Run, design: Design, resources: Resources, client: Any = None) -> None:
        """Grow the one run of a plain fit."""
        n_trees = self.mfinal - (run.start.size if run.start and not self.sequential else 0)
        n_rounds = n_trees if self.sequential else 1
        engine = Engine(design, resources, self.control, run.criterion, n_trees, n_rounds)
        try:
            with Progress(resources.progress, n_trees, "tree") as progress:
                self.grow(engine, [run], progress, lazy=False)
        finally:
            run.device = engine.backend.name

    @classmethod
    @abstractmethod
    def grow(cls, engine: Engine, runs: Sequence[Run], progress: Progress | None, lazy: bool) -> None:
        """Give each run the model that it would get alone; after Ctrl-C, as much of it as is finished.

        The runs may differ in all their options but `method`. Only a lone one has a `start` or a `watch`.
        `lazy` trees keep only the surrogates that the table's own rows can need.
        """

    @abstractmethod
    def model(self, trees: Trees, scale: np.ndarray, criterion: Criterion, counts: np.ndarray) -> Additive:
        """How its trees add up."""

    @property
    def title(self) -> str:
        return self.name.capitalize()

    def smooth_metric(self) -> Any:
        """What early stopping follows by default: a `Metric`, its name, or None for the method's own."""
        return None

    def why_clamped(self, n_classes: int) -> str:
        """What happened in a clamped round, and what would help."""
        return "the tree was no better than chance; try deeper trees or a smaller cp"

    def training_values(self, model: Additive, size: int, design: Design, rows: Rows) -> np.ndarray:
        """What `size` rounds predict for the training `rows`: out of bag or held out, where that is known.

        The baseline hazard of survival curves rests on these.
        """
        return model.predict(rows, size)

    def without_rows(self, model: Additive, design: Design, resources: Resources) -> Self:
        """With all that it will need of the training rows once they are dropped."""
        return self

    def arrays(self) -> dict[str, np.ndarray]:
        """Its saved state, after `without_rows`."""
        return {}

    def restored(self, model: Additive, take: Callable[..., Any]) -> Self:
        """With the state in a file, checked. `take` is `files.take_array` on its arrays."""
        return self
