import pytest
from pydantic import TypeAdapter, ValidationError

from cat_sim.serving.units import Duration, Period, Rate


@pytest.mark.parametrize(
    ("text", "seconds"),
    [(2, 2), ("80ms", 0.08), ("10min", 600), ("1.5 h", 5400), ("1e-3", 0.001), ("250us", 0.00025)],
)
def test_a_duration_is_seconds_or_text(text, seconds):
    assert TypeAdapter(Duration).validate_python(text) == pytest.approx(seconds)


@pytest.mark.parametrize(("text", "rate"), [(3, 3), ("120/min", 2), ("1800 / h", 0.5), ("4", 4)])
def test_a_rate_is_per_second_or_text(text, rate):
    assert TypeAdapter(Rate).validate_python(text) == pytest.approx(rate)


@pytest.mark.parametrize(
    ("kind", "text", "cure"),
    [
        (Duration, "10m", "such as 80ms or 10min"),
        (Duration, True, "not a duration"),
        (Duration, "-1s", "greater than or equal to 0"),
        (Duration, "1e999s", "less than or equal"),
        (Period, "0s", "greater than 0"),
        (Rate, "2min", "such as 120/min"),
    ],
)
def test_bad_text_is_refused(kind, text, cure):
    with pytest.raises(ValidationError, match=cure):
        TypeAdapter(kind).validate_python(text)
