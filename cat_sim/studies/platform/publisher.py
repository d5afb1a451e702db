"""The releases that a simulated platform serves: the first, and one after each retraining."""

import copy
from dataclasses import dataclass

import numpy as np

from cat_sim.arrays import Ints
from cat_sim.config.platform import PlatformScenario
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.data.dataset import Dataset
from cat_sim.engine import Release, Strategy, prepare_release
from cat_sim.errors import collect_notes
from cat_sim.protocols import Diagnoser, Population
from cat_sim.serving.workload.sessions import ArrivingStudents, ModelVersion
from cat_sim.studies.replication import Replication
from cat_sim.tracking import Tracker


@dataclass(frozen=True, eq=False)
class Publisher:
    """The maker of one strategy's releases in one replication."""

    scenario: PlatformScenario
    replication: Replication
    strategy: Strategy
    students: ArrivingStudents
    pilot: Population

    def first(self, tracker: Tracker, diagnoser: Diagnoser | None) -> ModelVersion:
        return ModelVersion(self._releases(tracker), diagnoser)

    def retrain(self, in_force: ModelVersion, arrivals: Ints, answers: Answers) -> ModelVersion:
        """Refit on the earlier data and on the `answers` that these `arrivals` have given."""
        scenario, draws = self.scenario, self.replication.draws
        releases, diagnoser = in_force.releases, in_force.diagnoser
        assert scenario.platform.retraining is not None
        data = self._training_data(arrivals, answers)
        # The first fit has said what there is to say about the items.
        with collect_notes():
            if scenario.platform.retraining.tracker:
                model = copy.deepcopy(self.strategy.model or scenario.model)
                releases = self._releases(self.replication.tracker(model.fit(data, draws)))
            if diagnoser is not None and scenario.diagnoser is not None:
                diagnoser = copy.deepcopy(scenario.diagnoser).fit(data, draws)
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
        """Join the first training's answers and those since, once for each student and item."""
        data, students = self.replication.data, self.students
        earlier = data.answers.where(self.replication.split.past)
        people = students.numbers[arrivals]
        if self.replication.made_up:
            people = people + len(data.students) * students.new[arrivals]
        person = np.concatenate([earlier.student, people[served.student]])
        item = np.concatenate([earlier.item, served.item])
        first = np.unique(person * len(data.pool.items) + item, return_index=True)[1]
        numbers, counts = np.unique(person[first], return_counts=True)
        correct = np.concatenate([earlier.correct, served.correct])
        answers = Answers.from_counts(counts, item[first], correct[first])
        ids, known = numbers.astype(str).astype(object), self._covariates(numbers)
        return Dataset(ids, data.pool, answers, covariates=known, item_model=data.item_model)

    def _covariates(self, people: Ints) -> Attributes | None:
        """Look up the covariates of people. Made-up ones are numbered on from the data's."""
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
