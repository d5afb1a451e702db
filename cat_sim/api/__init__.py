"""What `import cat_sim` offers. A name in this list is kept in every later release."""

from cat_sim.api.classroom import diagnoses, worksheets
from cat_sim.api.conformance import ConformanceError, check_component
from cat_sim.api.releases import load_release, save_release
from cat_sim.api.running import CellsFailed, Result, administer, run
from cat_sim.behaviors import Response
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.populations import ReplayedStudents, SyntheticStudents
from cat_sim.data.public_datasets import load_dataset
from cat_sim.data.readers import ReadOptions, read_bank, read_dataset, write_bank
from cat_sim.draws import Draws, StudentDraws
from cat_sim.engine import Session, Strategy, prepare_release
from cat_sim.errors import InputError, Note
from cat_sim.models import GDM, ICDM, load_model, save_model
from cat_sim.models.gdm.model import calibrate
from cat_sim.protocols import View
from cat_sim.tracking import Tracker

__all__ = [
    "GDM",
    "ICDM",
    "Answers",
    "Bank",
    "CellsFailed",
    "ConformanceError",
    "Dataset",
    "Draws",
    "InputError",
    "Note",
    "ReadOptions",
    "ReplayedStudents",
    "Response",
    "Result",
    "Session",
    "Strategy",
    "StudentDraws",
    "SyntheticStudents",
    "Tracker",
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
