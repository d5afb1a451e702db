"""The diagnosis study: models compared on logged answers, with no test to steer."""

from cat_sim.studies.diagnosis.study import DiagnosisStudy

__all__ = ["DiagnosisStudy"]
