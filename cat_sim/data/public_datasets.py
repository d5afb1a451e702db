"""Public datasets that are fetched on first use, from the R package CDM 8.2-6 (GPL >= 2)."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cat_sim.data.bank import numbered
from cat_sim.data.dataset import Dataset
from cat_sim.data.digests import sha256
from cat_sim.data.pool import ItemPool
from cat_sim.data.readers.answers.attempts import Attempts
from cat_sim.data.tables.ids import natural_order
from cat_sim.errors import InputError, suggestion

ORIGIN = "https://raw.githubusercontent.com/cran/CDM/78ecb25b42bd8dcb2306f5266553ed9db8e4b29e/data/"

_SHA256 = {
    "fraction.subtraction.data": "58a43de7f5e07f577ff8ed12d43e94c32d7ec8f52e7eeb570c005c6db291acf9",
    "fraction.subtraction.qmatrix": (
        "a12c9776680b65af16bc8be428d2c52d887a8db87522e936b0b86f5f2db89753"
    ),
    "data.timss03.G8.su": "88843a28325e78de58bbd4961bce4c068eeab4ded72dde6597950c0cf8e46e14",
    "data.ecpe": "7f283aacc3ae83a2c87bbf3f4f00f57a94a7b307bd3c832d4329c4fcf3987255",
    "data.timss11.G4.AUT": "4cfd8e7bb569fb41540b9b57335233c575552e4f22c28d428eb1960857818c08",
}


@dataclass(frozen=True)
class NamedDataset:
    """Where a public dataset lies in the package's R files."""

    description: str
    credit: str
    responses: str
    """An R object, as `file` or `file$member`. So is `qmatrix`."""
    qmatrix: str
    concepts: str
    """Names for the columns of the Q-matrix, which R only numbers."""

    @property
    def checksums(self) -> dict[str, str]:
        """The SHA-256 of each of its files."""
        stems = (spelling.partition("$")[0] for spelling in (self.responses, self.qmatrix))
        return {f"{stem}.rda": _SHA256[stem] for stem in stems}


DATASETS = {
    "fraction": NamedDataset(
        "Fraction subtraction: 536 students, 20 items, 8 concepts",
        "K. Tatsuoka (1984); Q-matrix by de la Torre and Douglas (2004)",
        "fraction.subtraction.data",
        "fraction.subtraction.qmatrix",
        "convert_whole_to_fraction separate_whole_from_fraction simplify_before_subtracting "
        "find_common_denominator borrow_from_whole column_borrow subtract_numerators "
        "reduce_to_simplest_form",
    ),
    "timss2003": NamedDataset(
        "TIMSS 2003 mathematics, grade 8: 757 students, 23 items, 13 concepts",
        "IEA; Q-matrix by Su, Choi, Lee, Choi and McAninch (2013)",
        "data.timss03.G8.su$data",
        "data.timss03.G8.su$q.matrix",
        "understand_ratio use_ratio compute_fluently rational_numbers algebraic_expressions "
        "one_variable_equations recognize_proportional_relationships "
        "use_proportional_relationships asmd_rational_numbers expressions_equations "
        "compare_fractions multistep_problems equivalent_fractions",
    ),
    "ecpe": NamedDataset(
        "English grammar (ECPE): 2,922 students, 28 items, 3 concepts",
        "English Language Institute, University of Michigan; "
        "Q-matrix as in Templin and Hoffman (2013)",
        "data.ecpe$data",
        "data.ecpe$q.matrix",
        "morphosyntactic_rules cohesive_rules lexical_rules",
    ),
    "timss2011": NamedDataset(
        "TIMSS 2011 mathematics, grade 4, Austria: 4,668 students, 174 items, 9 concepts",
        "IEA; Q-matrix as in George and Robitzsch (2014)",
        "data.timss11.G4.AUT$data",
        "data.timss11.G4.AUT$q.matrix1",
        "data_applying data_knowing data_reasoning geometry_applying geometry_knowing "
        "geometry_reasoning number_applying number_knowing number_reasoning",
    ),
}


def load_dataset(name: str) -> Dataset:
    """Load a public dataset with its Q-matrix.

    Its files are looked for in the folder that the variable `CAT_SIM_DATA` names, and then in the
    user's cache folder. If they are in neither, they are downloaded into the cache.

    Args:
        name: One of `fraction`, `timss2003`, `ecpe` and `timss2011`.

    Returns:
        The right-or-wrong answers, with the students numbered from 1.

    Raises:
        InputError: If the name is unknown, or a file is damaged or cannot be downloaded.
    """
    if name not in DATASETS:
        raise InputError(f"there is no dataset '{name}'. {suggestion(name, DATASETS)}")
    named = DATASETS[name]
    objects: dict[str, Any] = {}
    for file, checksum in named.checksums.items():
        objects |= _read_r_objects(_fetch(file, checksum))
    responses, needs = _member(objects, named.responses), _member(objects, named.qmatrix)
    needs = needs.to_pandas() if hasattr(needs, "to_pandas") else needs
    needs = needs.set_index("item") if "item" in needs else needs

    items = np.array([str(item) for item in needs.index], object)
    order = natural_order(items)
    concepts = np.array(named.concepts.split(), object)
    pool = ItemPool(items[order], concepts, needs.to_numpy(bool)[order])
    cells = responses[items].to_numpy(float, na_value=np.nan)
    student, item = np.nonzero(~np.isnan(cells))
    scores = cells[student, item].astype(int)
    return Attempts(name, numbered(len(cells)), items, student, item, scores).dataset(pool)


def _member(objects: dict[str, Any], spelling: str) -> Any:
    name, _, member = spelling.partition("$")
    return objects[name][member] if member else objects[name]


def _read_r_objects(path: Path) -> dict[str, Any]:
    import rdata

    with warnings.catch_warnings():
        # These files declare no encoding, and hold only ASCII where they are read.
        warnings.simplefilter("ignore")
        return rdata.read_rda(path)


def _fetch(file: str, checksum: str) -> Path:
    folder = os.environ.get("CAT_SIM_DATA")
    # The user's folder is only ever read, so it may be read-only.
    if folder and (path := Path(folder).expanduser() / file).is_file():
        if sha256(path) != checksum:
            raise InputError(
                f"{path} is damaged, or is another version: its SHA-256 should be {checksum}. "
                f"Replace it with {ORIGIN}{file}."
            )
        return path
    import pooch

    cache = pooch.os_cache("cat-sim")
    try:
        return Path(pooch.retrieve(ORIGIN + file, checksum, fname=file, path=cache))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
        absent = f"CAT_SIM_DATA ({folder}) has no {file}, and cat-sim" if folder else "cat-sim"
        raise InputError(
            f"{absent} cannot download {ORIGIN}{file} to {cache} ({cause}). Connect to the "
            "internet, or put that file in a folder and set CAT_SIM_DATA to the folder. "
            "Data that is `synthetic` needs no download."
        ) from error
