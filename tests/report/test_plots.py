import numpy as np
import pandas as pd
import pytest

from cat_sim.report import plots
from cat_sim.report.canvas import MAX_SERIES, pen, render
from cat_sim.report.wording import Quantity
from tests.report.awkward import LABELS


def drawn(draw, names=()):
    canvases = []
    picture = render(lambda canvas: (canvases.append(canvas), draw(canvas)), names, ["png"])
    return canvases[0].figure, picture


def rows(names, x=(1, 2, 3), mean=(0.5, 0.4, 0.3)):
    own = pd.DataFrame({"x": x, "mean": mean})
    own = own.assign(low=own["mean"] * 0.9, high=own["mean"] * 1.2)
    return pd.concat([own.assign(series=name) for name in names])


def test_every_label_has_its_own_entry_in_the_legend():
    undrawable = ["\U000f0000", "\U000f0001"]  # Private characters, which no font need have.
    names = [*LABELS, *undrawable]
    panel = plots.Subplot("", Quantity("log-loss", "nats"), rows(names))
    figure, picture = drawn(lambda canvas: plots.lines([panel], "k", canvas), names)
    texts = figure.legends[0].get_texts()
    assert [picture.stand_ins.get(t.get_text(), t.get_text()) for t in texts] == names
    assert {*undrawable, LABELS[4]} <= set(picture.stand_ins.values())
    assert not any(text.get_parse_math() for text in texts)


def test_shares_and_their_intervals_are_drawn_in_the_axis_s_unit():
    panel = plots.Subplot("", Quantity("accuracy", "%"), rows(["a"]))
    [axes] = drawn(lambda canvas: plots.lines([panel], "k", canvas))[0].axes
    assert axes.get_ylabel() == "Accuracy (%)"
    assert np.allclose(axes.lines[0].get_ydata(), [50, 40, 30])
    bars = np.array(axes.collections[0].get_segments())[:, :, 1]
    assert np.allclose(bars, [[45, 60], [36, 48], [27, 36]])


@pytest.mark.parametrize(("slowest", "scale"), [(0.3, "linear"), (300, "log")])
def test_times_and_their_target_are_in_view(slowest, scale):
    table = rows(["a"], x=list("abc"), mean=(0.1, 0.2, slowest))
    panel = plots.Subplot("", Quantity("p95 latency", "s"), table, (("target", 1.0),))
    [axes] = drawn(lambda canvas: plots.dots([panel], canvas))[0].axes
    low, high = axes.get_xlim()
    assert axes.get_xscale() == scale
    assert low < 0.09
    assert high > max(1.0, slowest * 1.2)


def test_series_differ_without_colour():
    assert len({pen(number)[1:] for number in range(2 * MAX_SERIES)}) == 2 * MAX_SERIES


def test_a_strategy_keeps_its_colour_among_many_and_other_series_leave_it_alone():
    names = [f"s{number}" for number in range(12)]

    def colours_of(table):
        panel = plots.Subplot("", Quantity("log-loss", "nats"), table)
        figure, _ = drawn(lambda canvas: plots.lines([panel], "k", canvas), names)
        return [line.get_color() for line in figure.axes[0].lines]

    own = dict(zip(names, colours_of(rows(names)), strict=True))
    assert len(set(own.values())) == 12
    assert colours_of(rows(["s11", "s2"])) == [own["s11"], own["s2"]]
    assert colours_of(rows(["s9, easy", "s9, hard"]).assign(owner="s9")) == [own["s9"]] * 2
    assert not set(colours_of(rows(["easy", "hard"]))) & set(own.values())


def test_a_pdf_embeds_its_fonts_and_a_label_beyond_latin_is_drawn():
    panel = plots.Subplot("", Quantity("log-loss"), rows(["Тест", "Größe"]))
    picture = render(lambda canvas: plots.lines([panel], "k", canvas), [], ["pdf"])
    assert not picture.stand_ins
    assert picture.files["pdf"].count(b"/FontFile2") >= 2
