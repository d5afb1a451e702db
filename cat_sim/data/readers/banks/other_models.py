"""Item models that cat-sim lacks. Their tables look like a bank, so they are refused by name."""

import re

import numpy as np

from cat_sim.arrays import Mask
from cat_sim.data.readers.banks.parameters import MODEL_COLUMNS, ParameterTable
from cat_sim.data.tables import names
from cat_sim.errors import InputError

_COMPENSATORY = "partially compensatory (mirt's PC2PL or PC3PL)"
_RATING_SCALE = "rating scale (mirt's rsm or grsm, or catR's RSM or MGRM)"
_NOMINAL = "nominal or nested logit (mirt's nominal or 2PLNRM)"
_UNFOLDING = "generalised graded unfolding (mirt's ggum)"

_BY_NAME = {
    "pc[123]pl": _COMPENSATORY,
    "g?rsm(irt)?|mgrm": _RATING_SCALE,
    "nominal|nrm|[234]plu?nrm|nestlogit": _NOMINAL,
    "ggum": _UNFOLDING,
    "ideal": "ideal point",
    "sequential|tutz": "sequential",
    "monopoly|spline|monospline|lca|5pl|cll|ull": "{}",
}
_BY_COLUMNS = {
    ("lambdaj", "delta1"): _RATING_SCALE,
    ("bj", "c1"): _RATING_SCALE,
    ("a1", "a2", "c1", "c2"): _NOMINAL,
    ("alpha1", "c1"): _NOMINAL,
    ("a1", "b1", "t1"): _UNFOLDING,
    ("omega", "xi1"): "monotonic polynomial (mirt's monopoly)",
    ("a1", "d", "logs"): "five-parameter logistic (mirt's 5PL)",
    ("loglambda1", "eta1"): "unipolar log-logistic (mirt's ULL)",
}
_ADVICE = (
    "An item's model must be graded or gpcm, or 1PL to 4PL. Calibrate it as one of these, for "
    "example with `cat-sim fit`"
)


def refuse_other_models(params: ParameterTable) -> None:
    """Recognise them by a column of models, by the header, or by a row that only they have."""
    table = params.table

    def refuse(
        rows: Mask, column: int, model: str, evidence: str = "", otherwise: str = ""
    ) -> None:
        problem = f"{evidence}this is the {model} model, which cat-sim does not have."
        params.refuse(rows, column, f"{problem} {_ADVICE}{otherwise}.")

    named = no_rows = np.zeros(len(table), bool)
    if (column := table.find(MODEL_COLUMNS)) is not None:
        which, texts = table.factorize(column)
        named = table.has_value(column) & ("model" in table.slugs[column])
        advice = ". If this column names no model, put it under `ignore_columns`"
        for number, text in enumerate(texts):
            for pattern, model in _BY_NAME.items():
                if re.fullmatch(pattern, names.slugify(text)):
                    refuse(which == number, column, model.format(text), otherwise=advice)
    for slugs, model in _BY_COLUMNS.items():
        if set(slugs) <= set(table.slugs):
            raise InputError(
                f"{table.source} has the columns of the {model} model, which cat-sim does not "
                f"have. {_ADVICE}."
            )
    for score, column in enumerate(params.series("ak", first=0)):
        evidence = "the item's categories are not scored 0, 1, 2 and so on, so "
        refuse(abs(params.values(column) - score) > 0, column, _NOMINAL, evidence)

    def has(slug: str) -> Mask:
        return table.has_value(table.slugs.index(slug)) if slug in table.slugs else no_rows

    refuse(has("ak0") & has("d") & has("g"), 0, _NOMINAL)
    if (has("c") & has("b2")).any():
        c = table.slugs.index("c")
        located = has("b2") & (abs(params.values(c)) > 0)
        advice = ", or give each item thresholds of its own that include its location c"
        evidence = "only a right-or-wrong item has asymptotes, so c is a location, and "
        refuse(located, c, _RATING_SCALE, evidence, advice)
    slopes = sum(bool(re.fullmatch("a[0-9]+", slug)) for slug in table.slugs)
    if slopes > 1:
        alike = has(f"d{slopes}") & ~has(f"d{slopes + 1}") & has("g") & has("u") & ~has("d0")
        evidence = "the item has asymptotes and an intercept for each slope, so "
        advice = ". If it is a graded item, say so in a column `model`"
        refuse(alike & ~named, table.find([f"d{slopes}"]) or 0, _COMPENSATORY, evidence, advice)
