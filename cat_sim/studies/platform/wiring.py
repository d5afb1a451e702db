"""From one replication to what a simulation needs: students, releases and retraining."""

import copy
from dataclasses import dataclass

import numpy as np

from cat_sim.arrays import Ints
from cat_sim.config.platform import PlatformScenario
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.data.dataset import Dataset
from cat_sim.draws import Draws
from cat_sim.engine import Release, Strategy, prepare_release
from cat_sim.errors import collect_notes
from cat_sim.protocols import Diagnoser, Population, Tracker
from cat_sim.serving.workload.sessions import ArrivingStudents, ModelVersion
from cat_sim.studies.replication import Replication


def draw_students(
    replication: Replication, truth: Tracker | None, arrivals: int
) -> ArrivingStudents:
    """Students take turns, so nobody comes twice before everyone has come once."""
    scenario, draws = replication.scenario, replication.draws
    newcomers, known = replication.newcomers(truth), None
    new, students = np.ones(arrivals, bool), np.zeros(arrivals, np.int64)
    if scenario.students.returning:
        known = replication.returners()
        new = draws.of("new arrival", np.arange(arrivals)).uniform(1)[:, 0] < scenario.p_n
        students[~new] = _in_turn(known, int((~new).sum()), draws)
    if replication.made_up:
        students[new] = np.arange(new.sum()) % replication.made_up
    else:
        students[new] = _in_turn(newcomers, int(new.sum()), draws)
    return ArrivingStudents(students, new, newcomers, known)


def _in_turn(population: Population, count: int, draws: Draws) -> Ints:
    students = population.students
    return np.resize(students[draws.of("turn", students).uniform(1)[:, 0].argsort()], count)


@dataclass(frozen=True, eq=False)
class Publisher:
    """Makes the versions of one strategy in one replication."""

    scenario: PlatformScenario
    replication: Replication
    strategy: Strategy
    students: ArrivingStudents
    pilot: Population

    def first(self, tracker: Tracker, diagnoser: Diagnoser | None) -> ModelVersion:
        return ModelVersion(self._releases(tracker), diagnoser)

    def retrain(self, in_force: ModelVersion, arrivals: Ints, answers: Answers) -> ModelVersion:
        scenario, (releases, diagnoser) = self.scenario, (in_force.releases, in_force.diagnoser)
        assert scenario.platform.retraining is not None
        data = self._training_data(arrivals, answers)
        # The first fit has said what there is to say about the items.
        with collect_notes():
            if scenario.platform.retraining.tracker:
                model = copy.deepcopy(self.strategy.model or scenario.model)
                releases = self._releases(
                    self.replication.tracker(model.fit(data, self.replication.draws))
                )
            if diagnoser is not None and scenario.diagnoser is not None:
                diagnoser = copy.deepcopy(scenario.diagnoser).fit(data, self.replication.draws)
        return ModelVersion(releases, diagnoser)

    def _releases(self, tracker: Tracker) -> tuple[Release, ...]:
        fallback = self.scenario.platform.fallback
        strategies = [self.strategy, *([fallback.strategy] if fallback else [])]
        return tuple(
            prepare_release(
                tracker, self.scenario.with_cut(s), draws=self.replication.draws, pilot=self.pilot
            )
            for s in strategies
        )

    def _training_data(self, arrivals: Ints, served: Answers) -> Dataset:
        """The first training's answers and those served since, once for each student and item."""
        data, students = self.replication.data, self.students
        earlier = data.answers.where(self.replication.split.past)
        people = students.numbers[arrivals]
        if self.replication.made_up:
            people = people + len(data.students) * students.new[arrivals]
        person = np.concatenate([earlier.student, people[served.student]])
        item = np.concatenate([earlier.item, served.item])
        first = np.unique(person * len(data.qmatrix.items) + item, return_index=True)[1]
        numbers, counts = np.unique(person[first], return_counts=True)
        correct = np.concatenate([earlier.correct, served.correct])
        answers = Answers.from_counts(counts, item[first], correct[first])
        ids, known = numbers.astype(str).astype(object), self._covariates(numbers)
        return Dataset(ids, data.qmatrix, answers, covariates=known, item_model=data.item_model)

    def _covariates(self, people: Ints) -> Attributes | None:
        """Of the data's students and then the made-up ones, who are numbered on from them."""
        recorded = self.replication.data.covariates
        if recorded is None:
            return None
        made_up = people >= len(recorded)
        values = np.full((len(people), len(recorded.names)), "", object)
        values[~made_up] = recorded.values[people[~made_up]]
        if made_up.any():
            cohort = self.students.newcomers.cohort(people[made_up] - len(recorded))
            if (theirs := getattr(cohort, "covariates", None)) is not None:
                for at in np.flatnonzero(np.isin(recorded.names, theirs.names)):
                    values[made_up, at] = theirs.column(recorded.names[at], "population")
        return Attributes(recorded.names, values)
