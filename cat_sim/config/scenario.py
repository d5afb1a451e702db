"""The keys that every scenario has, and those of every study that gives tests."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
    model_validator,
)

from cat_sim.arrays import Ints
from cat_sim.config.populations import AnyStudents, OwnStudents, Replay, Students, Synthetic
from cat_sim.data.new_items import new_items_by_id, rotate_new_items
from cat_sim.data.options import Options
from cat_sim.data.pool import ItemPool
from cat_sim.data.readers.attributes import join_item_tables
from cat_sim.data.source import DataSource, Inputs
from cat_sim.data.splits import RECORDED_HELD_OUT
from cat_sim.draws import Draws
from cat_sim.engine import Strategy
from cat_sim.engine.design import listed_items
from cat_sim.errors import InputError, note, suggestion
from cat_sim.metrics import BUILT_IN, Metric
from cat_sim.metrics.platform import platform_metric
from cat_sim.models import GDM
from cat_sim.plugins import component, dump_component, installed
from cat_sim.protocols import Model, traits
from cat_sim.selection import Classification

SCENARIO_FORMAT = 1
MAX_REPLICATIONS = 10_000
_MAX_ROWS_KEPT_BY_DEFAULT = 2_000_000

OneOrMore = BeforeValidator(lambda one: [one] if isinstance(one, str | int | float) else one)
"""Lets a list of one be written without its brackets."""
Label = Annotated[str, Field(min_length=1, max_length=200)]
Lengths = Annotated[list[Annotated[int, Field(ge=0, le=100_000)]], OneOrMore]
DiagnoserModel = Annotated[Model, component("diagnoser", "fit")]
NewItems = Annotated[int, Field(ge=1, strict=True)] | Annotated[list[Label], Field(min_length=1)]
LogName = Literal["sessions", "answers", "requests"]


def _name_or_plugin(value: Any, build: ValidatorFunctionWrapHandler) -> Any:
    """Leave the package's own metrics as names, and build any other as a plug-in."""
    if not isinstance(value, str) or ":" in value:
        return build(value)
    # Looking through the installed packages is slow, so it comes last.
    ours = value in BUILT_IN or platform_metric(value) is not None
    return value if ours or value not in installed("metric") else build(value)


_Metric = Annotated[
    Any,
    component("metric", "measure"),
    WrapValidator(_name_or_plugin),
    PlainSerializer(lambda one: one if isinstance(one, str) else dump_component("metric", one)),
    WithJsonSchema({"type": ["string", "object"]}),
]


class PublishedRow(Options):
    """Published values of one metric for one strategy or diagnoser."""

    name: str
    """The label of the strategy or diagnoser that they are set beside."""
    metric: str
    """The metric's name."""
    k: Lengths = Field(default_factory=list)
    """The test length of each value, where there is one."""
    value: Annotated[list[float], OneOrMore]
    """The values."""
    where: dict[str, Any] = Field(default_factory=dict)
    """The value of each swept key in the cells that they belong to."""

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(self.value) != max(len(self.k), 1):
            raise ValueError("`value` and `k` differ in length. Give one value for each k.")
        return self


class Published(Options):
    """Figures from a publication, which the report sets beside the run's own."""

    source: str
    """Where they were published."""
    values: list[PublishedRow]
    """The figures."""


class Scenario(Options):
    """One cell of a sweep. The loader deals with `sweep` itself."""

    METRICS: ClassVar[tuple[str, ...]] = ()
    """The built-in metrics of this kind of study."""

    format: int = SCENARIO_FORMAT
    """The version of the scenario format."""
    study: str
    """`cold_start`, `diagnosis`, `new_items` or `platform`."""
    title: str | None = None
    """The heading of the report; the scenario's name by default."""
    seed: int = 0
    """With the replication's number, it decides every random draw."""
    replications: Annotated[int, Field(ge=1, le=MAX_REPLICATIONS)] = 1
    """How often the study is repeated, with new splits and draws."""
    data: DataSource = Field(default_factory=DataSource)
    """The items, and the answers to learn from. It can be left out only beside a saved `model`."""
    population: AnyStudents | None = None
    """Who takes the test: by default `replay` where there are answers, and else `synthetic`."""
    held_out: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The share of each student's items that only the scoring sees. With 0, all are scored.
    By default 0.2 of recorded answers; synthetic students are scored on a second try instead."""
    whole_records: bool = True
    """Models train on all the answers of the students who are not scored. If false, they lose a
    random share `held_out` of those too, as in the ICDM paper. That spoils an adaptive log."""
    p_n: Annotated[float, Field(ge=0, le=1)] = 0.2
    """The share of students that the models never saw in training."""
    stratify: bool = False
    """Draw the share `p_n` evenly from every level of score, as `folds` does."""
    model: Annotated[Model, component("model", "fit", default="gdm")] = Field(default_factory=GDM)
    """The tracker, which steers the test; `gdm` by default."""
    metrics: Annotated[list[_Metric], OneOrMore, Field(min_length=1)] | None = None
    """The metrics to compute, in place of the usual ones. One of your own is `module:Class`."""
    keep: Annotated[list[LogName], OneOrMore] | None = None
    """The detailed tables to write. By default, each that has at most 2,000,000 rows."""
    show_ids: bool = False
    """The report names its example students by their ids. By default it numbers them."""
    published: Published | None = None
    """Figures from a publication, to set beside the run's own."""

    @model_validator(mode="after")
    def _check_data(self) -> Self:
        if self.data.is_empty and not hasattr(self.model, "saved_bank"):
            problem = "give one of `dataset`, `responses`, `synthetic` and `bank`."
            raise InputError(problem, key="data")
        return self

    @model_validator(mode="after")
    def _check_metrics(self) -> Self:
        taken = set(self.METRICS) | BUILT_IN.keys()
        try:
            own = [metric.name for metric in self.own_metrics]
        except InputError as error:
            raise error.under("metrics") from None
        for number, name in enumerate(own):
            if name in taken or name in own[:number]:
                problem = f"two metrics are named '{name}'. Give yours another `name`."
                raise InputError(problem, key="metrics")
        for listed in self.metrics or ():
            if isinstance(listed, str):
                check_metric_name(listed, self.known_metrics, "metrics")
        return self

    def inputs(self) -> Inputs:
        """Read the data. Without any, the saved model's items are a known bank."""
        if self.data.is_empty and hasattr(self.model, "saved_bank"):
            bank = self.model.saved_bank()
            bank = bank.with_details_of(join_item_tables(bank.pool, self.data))
            return Inputs(None, bank, bank)
        pools = [model.saved_pool() for model in self.saved_models]
        coded = [pool for pool in pools if pool.coding]
        if self.data.responses is not None and len({pool.coding for pool in coded}) > 1:
            raise InputError(
                "the saved models were fitted to answers in different codings, and these are read "
                "only once. Fit them with the same reading options, or run each on its own.",
                key="data.responses",
            )
        saved_pool = next(iter(coded or pools), None)
        return self.data.load(Draws(self.seed), saved_pool, self.trains_on_scored)

    def hide_new_items(self, inputs: Inputs) -> Inputs:
        """Return the inputs without what the study must not know of its new items."""
        return inputs

    @property
    def students(self) -> Students:
        """`population`, with its defaults filled in."""
        if self.population is None:
            return Replay() if self.data.has_answers else Synthetic()
        if not isinstance(self.population, Students):
            return OwnStudents.of(self.population)
        return self.population.with_defaults_from(self.data)

    @property
    def recorded_held_out(self) -> float:
        """The share of a replayed student's answers that is held out."""
        return RECORDED_HELD_OUT if self.held_out is None else self.held_out

    @property
    def trains_on_scored(self) -> bool:
        """Whether a model trains on some of the answers of students who are scored."""
        return self.students.returning

    @property
    def reports_time(self) -> bool:
        """Whether the results tell how long the students think."""
        return False

    @property
    def own_metrics(self) -> list[Metric]:
        return [Metric.of(one) for one in self.metrics or () if not isinstance(one, str)]

    @property
    def known_metrics(self) -> list[str]:
        """The names of all the metrics that this scenario can give."""
        return [*self.METRICS, *(one.name for one in self.own_metrics)]

    @property
    def wanted_metrics(self) -> tuple[str, ...]:
        listed = self.metrics or self.METRICS
        return tuple(one if isinstance(one, str) else Metric.of(one).name for one in listed)

    @property
    def judged_metrics(self) -> dict[str, str]:
        """The metrics that targets and a plan judge by, each with the key that names it."""
        return {}

    def strategies_by_key(self) -> dict[str, Strategy]:
        """Return every strategy under its dotted key."""
        return {}

    @property
    def trackers(self) -> dict[str, Model]:
        """The models that steer a test, each under its dotted key."""
        return {}

    @property
    def tracker_keys(self) -> dict[str, str]:
        """The dotted key of each strategy's tracker."""
        return {}

    @property
    def saved_models(self) -> list[Any]:
        """The trackers and diagnosers that are read from a folder."""
        diagnosers = getattr(self, "diagnoser", None), *getattr(self, "diagnosers", {}).values()
        models = self.model, *self.trackers.values(), *diagnosers
        return [*dict.fromkeys(model for model in models if hasattr(model, "saved_pool"))]

    @property
    def cuts(self) -> set[float]:
        """The abilities at which students pass. Decisions are scored only if there is just one."""
        return set()

    @property
    def classifies(self) -> bool:
        """Whether students pass or fail: at one of the `cuts` or, without any, at the mean."""
        return False

    def kept_logs(self, expected_rows: Mapping[LogName, float]) -> frozenset[str]:
        """Choose which of a study's logs are written."""
        if self.keep is not None:
            return frozenset(expected_rows).intersection(self.keep)
        return frozenset(log for log, n in expected_rows.items() if n <= _MAX_ROWS_KEPT_BY_DEFAULT)

    def note_skipped_logs(self, expected_rows: Mapping[LogName, float]) -> None:
        skipped = sorted(expected_rows.keys() - self.kept_logs(expected_rows))
        if skipped and self.keep is None:
            note(f"A long log is not written unasked. `keep: [{', '.join(skipped)}]` asks for it.")


class StrategyScenario(Scenario):
    """The keys of a study that gives tests."""

    strategies: Annotated[dict[Label, Strategy], Field(min_length=1, max_length=100)]
    """The ways to give a test, each under its label. All meet the same students."""
    diagnoser: DiagnoserModel | None = None
    """The model that diagnoses each student, and whose predictions are scored; the tracker by
    default."""
    cut: float | None = None
    """The ability above which a student passes: by default the stop rules' cut, or the mean."""
    new_items: NewItems | None = None
    """How many of the items count as new, or their ids. Only `pretest` slots ask them."""

    def check_tests_end(self, advice: str = "Add") -> None:
        for key, strategy in self.strategies_by_key().items():
            if not strategy.ends:
                problem = f"nothing ends this test. {advice} `stop: {{length: 20}}`."
                raise InputError(problem, key=key)

    def hide_new_items(self, inputs: Inputs) -> Inputs:
        if self.new_items is None:
            return inputs
        source = inputs.bank or inputs.dataset
        assert source is not None
        return inputs.with_new(self.new_item_numbers(source.pool))

    def new_item_numbers(self, pool: ItemPool, turn: int = 0) -> Ints:
        """Find the items that `new_items` stands for. A count takes other items in each turn."""
        if pool.new_items:
            note("`new_items` says which items are new, so those without parameters are left out.")
        if not isinstance(self.new_items, int):
            return new_items_by_id(pool, self.new_items or [])
        strategies = self.strategies.values()
        enemies = {item for one in strategies for group in one.enemies for item in group}
        never_new = listed_items(strategies, pool) | [item in enemies for item in pool.items]
        return rotate_new_items(pool, self.new_items, turn, never_new, self.seed)

    def with_cut(self, strategy: Strategy) -> Strategy:
        """Give the study's cut to a strategy whose stop rule has none of its own."""
        stop = strategy.stop
        if not (isinstance(stop, Classification) and stop.cut is None and len(self.cuts) == 1):
            return strategy
        return strategy.model_copy(update={"stop": stop.model_copy(update={"cut": min(self.cuts)})})

    def strategies_by_key(self) -> dict[str, Strategy]:
        return {f"strategies.{name}": one for name, one in self.strategies.items()}

    @property
    def trackers(self) -> dict[str, Model]:
        keys = self.tracker_keys
        return {keys[name]: one.model or self.model for name, one in self.strategies.items()}

    @property
    def tracker_keys(self) -> dict[str, str]:
        return {
            name: "model" if one.model is None else f"strategies.{name}.model"
            for name, one in self.strategies.items()
        }

    @property
    def cuts(self) -> set[float]:
        stops = {traits(strategy.stop).cut for strategy in self.strategies.values()}
        return {cut for cut in stops if cut is not None} if self.cut is None else {self.cut}

    @property
    def classifies(self) -> bool:
        stops = (strategy.stop for strategy in self.strategies.values())
        return bool(self.cuts) or any(isinstance(stop, Classification) for stop in stops)


def check_metric_name(name: str, known: Collection[str], key: str) -> None:
    if name not in known:
        raise InputError(f"there is no metric '{name}'. {suggestion(name, known)}", key=key)
