"""A run folder that sets a scenario's prediction beside a measurement."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import pandas as pd

from cat_sim.config.loading import Document
from cat_sim.data.digests import sha256
from cat_sim.errors import note
from cat_sim.live.measurement import Measurement
from cat_sim.live.opening import narrowed, open_task
from cat_sim.live.prediction import RANGE, Prediction, expected_range, over_time
from cat_sim.metrics.metric import describe
from cat_sim.metrics.platform import platform_metric
from cat_sim.runs import Identity, RunFolder, RunWriter
from cat_sim.studies import targets
from cat_sim.studies.identity import identify

_TABLES = ("comparison", "over_time", "requests", "sessions", "answers", "targets")


class Comparison:
    """Made before the measurement, so that a folder or a scenario is refused before any load."""

    def __init__(
        self, document: Document, out: Path, overwrite: bool, log: Path | None = None
    ) -> None:
        self._document, self._out, self._overwrite = narrowed(document), out, overwrite
        self._identity = _identity(self._document, log)
        RunWriter(out, self._identity, overwrite).check_tables(_TABLES)
        self.task = open_task(self._document)

    def predict(self) -> None:
        count = self._document.cells()[0].scenario.replications
        self._prediction = Prediction.of(self.task, count if count > 1 else None)

    def write(self, measured: Measurement, notes: list[str]) -> RunFolder:
        document = self._document.changing({"replications": len(self._prediction.metrics)})
        identity = replace(self._identity, scenario=identify(document, document.cells()).scenario)
        writer = RunWriter(self._out, identity, self._overwrite)
        with writer.writing():
            with writer.cell(0) as cell:
                for name, table in self._tables(measured):
                    cell.add(name, table)
            return writer.finish(notes, {})

    def _tables(self, measured: Measurement) -> Iterator[tuple[str, pd.DataFrame]]:
        scenario, prediction = self.task.scenario, self._prediction
        table = prediction.beside(measured, scenario)
        yield "comparison", table
        yield "metrics", describe(filter(None, map(platform_metric, table["metric"])))

        found = dict(table[["metric", "measured"]].dropna().to_numpy()) | measured.conduct
        summary = pd.DataFrame({"metric": list(found), "mean": list(found.values())})
        summary = summary.assign(name=self.task.name, k=None, low=None, high=None, n=1)
        yield "summary", summary[["name", "k", "metric", "mean", "low", "high", "n"]]
        yield "over_time", _over_time(prediction, measured)
        yield "targets", self._targets(measured)
        yield "requests", measured.requests
        yield "sessions", measured.sessions
        yield "answers", measured.answers

    def _targets(self, measured: Measurement) -> pd.DataFrame:
        """One measurement meets a target or misses it. It can show no risk."""
        scenario = self.task.scenario
        values = measured.metrics(scenario.window)
        known = {metric: value for metric, value in values.items() if pd.notna(value)}
        judged = {}
        for metric, target in scenario.targets.items():
            if metric in known:
                judged[metric] = target.model_copy(update={"risk": None})
            else:
                note(f"targets.{metric}: this cannot be measured from outside, and is not judged.")
        runs = {self.task.name: [known | measured.traffic.stricter(scenario.window)]}
        scenario = scenario.model_copy(update={"targets": judged})
        return targets.table(targets.of_replications(runs, scenario))


def _identity(document: Document, log: Path | None) -> Identity:
    """No two drives are the same run, so an earlier one is replaced only on request."""
    identity = identify(document, document.cells())
    source = sha256(log) if log else uuid4().hex
    return replace(
        identity,
        study="comparison",
        data=identity.data | ({str(log): source} if log else {}),
        inputs=(*identity.inputs, *([log] if log else [])),
        fingerprint=hashlib.sha256(f"{identity.fingerprint} {source}".encode()).hexdigest(),
    )


def _over_time(prediction: Prediction, measured: Measurement) -> pd.DataFrame:
    keys, runs = ["metric", "time"], prediction.over_time
    ranges = {key: expected_range(values) for key, values in runs.groupby(keys)["value"]}
    table = pd.DataFrame(ranges.values(), pd.MultiIndex.from_tuples(ranges, names=keys), RANGE)
    seen = over_time(measured.traffic, prediction.width).set_index(keys)["value"]
    table = pd.concat([seen.rename("measured"), table], axis=1).sort_index().reset_index()
    return table[~table["metric"].isin(measured.unknown)]
