import copy

import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

from cat_sim.draws import Draws
from cat_sim.errors import Note
from cat_sim.serving.workload.arrivals import AnyArrivals, arrival_times
from cat_sim.serving.workload.distributions import Times


@pytest.fixture
def read(tmp_path):
    def component(kind, use, text, **options):
        (tmp_path / "times.csv").write_text(text)
        spelt = {"use": use, "file": "times.csv", **options}
        return TypeAdapter(kind).validate_python(spelt, context={"folder": tmp_path})

    return component


@pytest.mark.parametrize(
    "text",
    [
        "time\n90.5\n0\n30\n",
        "user;Time\na;90,5\nb;0\nc;30\n",
        "when\n1767225690.5\n1767225600\n1767225630\n",
        "when\n1767225690500\n1767225600000\n1767225630000\n",
        "timestamp\n2026-01-01T00:01:00.5\n2025-12-31T23:59:30Z\n2026-01-01T01:00:00+01:00\n",
        "time\n2026-01-01 00:01:00.5\n2025-12-31 23:59:30\n2026-01-01 00:00:00\n",
        "date,time\n2026-01-01,00:01:00.5\n2025-12-31,23:59:30\n2026-01-01,00:00:00\n",
        "time\n9:01:30.5\n9:00\n09:00:30\n",
    ],
)
def test_a_trace_has_seconds_unix_times_or_dates(read, text):
    assert arrival_times(read(AnyArrivals, "trace", text), Draws()).tolist() == [0, 30, 90.5]


def test_a_trace_keeps_its_start_and_can_be_sped_up(read):
    trace = read(AnyArrivals, "trace", "time\n60\n100\n", speed=4)
    assert arrival_times(trace, Draws()).tolist() == [15, 25]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time\n1\n-2\n", "row 3, column 'time': '-2' is not between 0 and a year"),
        ("time\n20260101090000\n", "Give seconds"),
        ("time\n23:59:30\n00:01:10\n", "cross midnight"),
        ("time\n01/02/2025 09:00\n02/02/2025 09:00\n", "the day or the month first"),
        ("time\n46023.375\n46023.38\n", "a spreadsheet's number for a date"),
        ("time\n2025-01-01 9:00\n2025-13-01 9:00\n", "row 3, .*13-01 9:00' is no date"),
        ("user,time\na,1\nb,\n", "row 3, column 'time': no time"),
        ("1\n2\n3\n", "has no column 'time'"),
        ("a,b\n1,2\n", "choose one with `columns"),
    ],
)
def test_a_bad_trace_is_refused(read, text, message):
    with pytest.raises(ValidationError, match=message):
        read(AnyArrivals, "trace", text)


def test_samples_are_drawn_evenly_and_outlive_their_file(read, tmp_path):
    text = "a,b\n30,1\n10,\n,2\n"
    samples = read(Times, "samples", text, column="a", scale=0.001, plus="1s")
    (tmp_path / "times.csv").unlink()
    drawn = copy.deepcopy(samples).quantile(np.array([0.01, 0.49, 0.51, 1 - 2**-53]))
    assert drawn == pytest.approx([1.01, 1.01, 1.03, 1.03])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seconds\n1\n80ms\n", "row 3.*without a unit"),
        ("id,seconds\n1,\n", "has no times"),
        ("duration\n8000\n", "time_unit: ms"),
    ],
)
def test_bad_samples_are_refused(read, text, message):
    with pytest.raises(ValidationError, match=message):
        read(Times, "samples", text)


def test_arrivals_stamped_to_the_minute_are_spread_within_it(read):
    with pytest.warns(Note, match="whole minutes"):
        trace = read(AnyArrivals, "trace", "time\n" + "9:00\n" * 600 + "9:02\n" * 300)
    counts = np.histogram(arrival_times(trace, Draws()), np.arange(0, 181, 30))[0]
    assert counts == pytest.approx([300, 300, 0, 0, 150, 150], rel=0.15)
