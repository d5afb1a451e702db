"""The names that `import cat_sim` offers. Each of them keeps working in later releases."""

from cat_sim.api.classroom import diagnoses, worksheets
from cat_sim.api.conformance import ConformanceError, check_component
from cat_sim.api.extension_points import Behavior, Controller, Metric, PopulationSource
from cat_sim.api.releases import load_release, save_release
from cat_sim.api.running import CellsFailed, Result, administer, run
from cat_sim.behaviors import Response
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.pool import ItemPool, Passages
from cat_sim.data.populations import ReplayedStudents, SyntheticStudents
from cat_sim.data.public_datasets import load_dataset
from cat_sim.data.readers import ReadOptions, read_bank, read_dataset, write_bank
from cat_sim.data.splits import Split
from cat_sim.draws import Draws, StudentDraws
from cat_sim.engine import Release, Session, SessionRecords, Strategy, prepare_release
from cat_sim.errors import InputError, Note
from cat_sim.metrics.model_output import Forecast
from cat_sim.metrics.tested import Tested
from cat_sim.models import GDM, ICDM, SavedModel, load_model, save_model
from cat_sim.models.gdm.model import Calibration, calibrate
from cat_sim.protocols import (
    Cohort,
    Diagnoser,
    FirstStage,
    ItemRule,
    Model,
    Population,
    StopRule,
    Traits,
    View,
)
from cat_sim.serving.processes.controllers import ControlledPlatform, ControlledPool
from cat_sim.serving.workload.arrivals import Arrivals
from cat_sim.serving.workload.distributions import Distribution
from cat_sim.tracking import Belief, Posterior, Tracker

__all__ = [
    "GDM",
    "ICDM",
    "Answers",
    "Arrivals",
    "Attributes",
    "Bank",
    "Behavior",
    "Belief",
    "Calibration",
    "CellsFailed",
    "Cohort",
    "ConformanceError",
    "ControlledPlatform",
    "ControlledPool",
    "Controller",
    "Dataset",
    "Diagnoser",
    "Distribution",
    "Draws",
    "FirstStage",
    "Forecast",
    "InputError",
    "ItemPool",
    "ItemRule",
    "Metric",
    "Model",
    "Note",
    "Passages",
    "Population",
    "PopulationSource",
    "Posterior",
    "ReadOptions",
    "Release",
    "ReplayedStudents",
    "Response",
    "Result",
    "SavedModel",
    "Session",
    "SessionRecords",
    "Split",
    "StopRule",
    "Strategy",
    "StudentDraws",
    "SyntheticStudents",
    "Tested",
    "Tracker",
    "Traits",
    "View",
    "administer",
    "calibrate",
    "check_component",
    "diagnoses",
    "load_dataset",
    "load_model",
    "load_release",
    "prepare_release",
    "read_bank",
    "read_dataset",
    "run",
    "save_model",
    "save_release",
    "worksheets",
    "write_bank",
]
