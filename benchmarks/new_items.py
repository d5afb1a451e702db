"""How well new items are learned: `python -m benchmarks.new_items [real] [known]`.

`real` replays two datasets, with the GDM and with ICDM. `known` pretests the items of made-up banks
in adaptive tests, and compares their estimates and intervals with the truth.
"""

import sys
from typing import Any

import cat_sim
from cat_sim.errors import collect_notes

ASSIGNMENTS = ("random", "initiald", "d_optimal")
K = 50
NEAR_WELL_KNOWN, NEAR_THE_GDM, COVERAGE = 0.015, 0.01, (0.92, 0.98)
KNOWN = [
    *((item_model, 1, "random", 0.0) for item_model in ("2pl", "rasch", "3pl", "graded", "gpcm")),
    ("2pl", 1, "random", 0.5),
    ("2pl", 3, "random", 0.0),
    ("2pl", 3, "d_optimal", 0.0),
]


def run(assignments: tuple[str, ...], length: int, slots: int, **keys: Any) -> cat_sim.Result:
    test = {"then": "d_rule", "stop": {"length": length}}
    strategies = {one: test | {"pretest": {"slots": slots, "assign": one}} for one in assignments}
    with collect_notes():
        return cat_sim.run({"study": "new_items", "seed": 1, "strategies": strategies} | keys)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def real() -> None:
    print(f"Log-loss at k = {K}   GDM   above well known    ICDM   above the GDM")
    for dataset in ("ecpe", "timss2011"):
        keys = {"data": {"dataset": dataset}, "new_items": 7, "k": [K]}
        gdm = run(ASSIGNMENTS, 10, 2, **keys)
        icdm = run(ASSIGNMENTS, 10, 2, **keys, diagnoser="icdm")
        ours, gaps, theirs = (
            table.query("metric == 'log_loss' and k == @K").set_index("name")["mean"]
            for table in (gdm.summary, gdm.table("gaps"), icdm.summary)
        )
        for name in ASSIGNMENTS:
            behind = theirs[name] - ours[name]
            print(
                f"{dataset:10}{name:10}{ours[name]:.3f}{gaps[name]:10.4f} "
                f"{verdict(gaps[name] <= NEAR_WELL_KNOWN):8}{theirs[name]:8.3f}{behind:9.4f} "
                f"{verdict(behind <= NEAR_THE_GDM)}",
                flush=True,
            )


def known() -> None:
    print("model   concepts  assign     shift     k  slope bias      intercept bias  covered")
    for item_model, concepts, assign, shift in KNOWN:
        size = {"items": 250, "concepts": concepts}
        size |= {"categories": 3} if item_model in ("graded", "gpcm") else {}
        result = run(
            (assign,),
            20,
            10,
            data={"bank": size, "item_model": item_model, "correlation": 0.5},
            population={"use": "synthetic", "shift": shift},
            new_items=50,
            replications=4,
            metrics=["slope_rmse", "parameter_coverage"],
            keep=[],
            k=[K, 4 * K],
        )
        rows = result.table("new_items").dropna(subset=["k", "standard_error"])
        rows = rows.assign(error=rows["estimate"] - rows["truth"], kind=rows["parameter"].str[0])
        for k, own in rows.groupby("k"):
            bias = own.groupby("kind")["error"].agg(["mean", "sem"]).reindex(["a", "d"]).fillna(0)
            covered = (own["error"].abs() < 1.96 * own["standard_error"]).mean()
            biases = "".join(f"{mean:8.3f} ±{1.96 * sem:.3f} " for mean, sem in bias.to_numpy())
            print(
                f"{item_model:8}{concepts:8}  {assign:10}{shift:6}{k:6}{biases}{covered:8.1%} "
                f"{verdict(COVERAGE[0] <= covered <= COVERAGE[1])}",
                flush=True,
            )


if __name__ == "__main__":
    for part in (real, known):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
