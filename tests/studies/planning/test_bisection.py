from hypothesis import given
from hypothesis import strategies as st

from cat_sim.studies.planning.bisection import SearchRange, find_boundary, find_feasible


@given(st.integers(1, 50), st.integers(1, 500), st.integers(-5, 600), st.none() | st.floats(0, 600))
def test_bisection_finds_what_a_scan_finds_from_any_guess(low, width, enough, guess):
    high, tried = low + width, set()

    def fails(value):
        tried.add(value)
        return value < enough

    values = SearchRange(low, high, 0.01, whole=True)
    found = find_boundary(fails, values, high, low, guess and values.nearest(guess))
    assert found == min(max(enough, low), high)
    assert len(tried) <= 20


@given(st.sampled_from([0, 0.01]), st.floats(0.5, 99), st.none() | st.floats(0.01, 100))
def test_bisection_is_within_its_tolerance_on_the_safe_side(low, most, guess):
    found = find_boundary(
        lambda value: value > most, SearchRange(low, 100, 0.01, False), low, 100, guess
    )
    assert most / 1.0101 <= found <= most


@given(st.integers(2, 199), st.integers(-3, 5), st.booleans())
def test_a_window_of_any_width_is_found_between_two_targets_or_round_one(least, width, two):
    window = range(least, min(least + width, 200))

    def missed(value):
        sides = {"too few": value < least, "too many": value >= window.stop}
        return {side if two else "the one" for side, beyond in sides.items() if beyond}

    def shortfall(value):
        return max(least - value, value - window.stop + 1)

    found = find_feasible(missed, shortfall, SearchRange(1, 200, 0.01, whole=True), 200, 1)
    near_an_end = not two and min(shortfall(1), shortfall(200)) < 50
    assert found in window or (found is None and (not window or near_an_end))


def test_a_hopeless_range_is_given_up_after_a_few_values():
    tried = set()

    def missed(value):
        tried.add(value)
        return {"the one"}

    assert (
        find_feasible(missed, lambda v: 1 / v, SearchRange(1, 1000, 0.01, False), 1000, 1) is None
    )
    assert len(tried) == 9
