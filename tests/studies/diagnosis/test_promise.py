"""The default ICDM on real newcomers, against the GDM and against itself retrained."""

import cat_sim


def test_a_new_fraction_student_pays_no_penalty(shared):
    result = cat_sim.run(
        {
            "study": "diagnosis",
            "seed": 1,
            "replications": 2,
            "data": {"dataset": "fraction"},
            "diagnosers": {"icdm": "icdm", "gdm": "gdm"},
            "retrained": "icdm",
        }
    )
    means = result.summary.set_index(["name", "metric"])["mean"]
    assert means["icdm", "accuracy"] >= 0.81
    assert means["icdm", "doa"] >= 0.87
    assert means["icdm", "accuracy"] >= means["icdm_retrained", "accuracy"] - 0.01
    assert means["icdm", "log_loss"] <= means["gdm", "log_loss"] + 0.015
