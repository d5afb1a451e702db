"""A bank file keeps all of its model, and a model that cat-sim lacks is refused by name."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cat_sim import Bank, InputError, Note, ReadOptions, read_bank, write_bank
from cat_sim.data.attributes import Attributes
from cat_sim.data.pool import Coding


def bank_with(items, concepts, seed=0):
    rng = np.random.default_rng(seed)
    needs = rng.random((items, concepts)) < 0.3
    needs[np.arange(items), rng.integers(concepts, size=items)] = True
    return Bank.of(
        needs * rng.uniform(0.5, 2, needs.shape),
        rng.normal(size=items),
        correlation=np.corrcoef(rng.normal(size=(concepts, 30)) + rng.normal(size=30)).round(12),
        concepts=["b", "007", "Brüche, gemischt", "=x", "d1", "item"][:concepts],
    )


def sheet_of(bank):
    write_bank(bank, text := io.StringIO())
    return pd.read_csv(io.StringIO(text.getvalue()), dtype=str, keep_default_na=False)


def read(sheet, tmp_path):
    sheet.to_csv(tmp_path / "bank.csv", index=False)
    return read_bank(tmp_path / "bank.csv")


@pytest.mark.parametrize("items, concepts", [(2, 1), (2, 2), (5, 6), (6, 6), (40, 6)])
def test_concepts_and_coding_come_back_from_sorted_rows(tmp_path, items, concepts):
    coding = Coding(0, ("2",), 2.5, ("a,b",), ("",), ("NA", "9"), (), (("1", ("A", 'B"')),))
    own = Attributes(np.array(["coding.reverse"], object), np.full((items, 1), "no", object))
    for seed in range(5):
        bank = replace(bank_with(items, concepts, seed), coding=coding, attributes=own)
        back = read(sheet_of(bank)[::-1], tmp_path)
        assert [*back.concepts] == [*bank.concepts] and back.coding == coding
        assert back.correlation == pytest.approx(bank.correlation, abs=1e-12)
        assert [*back.attributes.names] == ["coding.reverse"]


def test_columns_may_be_moved_and_respelt(tmp_path):
    bank = replace(bank_with(8, 3), coding=Coding(1, ("2",)))
    sheet = sheet_of(bank).iloc[:, ::-1].rename(columns=lambda name: name.replace("_", " ").title())
    back = read(sheet, tmp_path)
    assert [*back.concepts] == [name.title() for name in bank.concepts]
    assert back.correlation == pytest.approx(bank.correlation) and back.coding == bank.coding


def test_deleted_rows_leave_the_correlations_of_the_concepts_that_remain(tmp_path):
    bank = replace(bank_with(8, 4), slopes=1.2 * np.eye(4).repeat(2, axis=0))
    assert read(sheet_of(bank)[:5], tmp_path).correlation == pytest.approx(bank.correlation)
    with pytest.warns(Note, match="no row has the correlations among"):
        back = read(sheet_of(bank)[:3], tmp_path)
    assert back.correlation[:2] == pytest.approx(bank.correlation[:2])
    assert np.linalg.inv(back.correlation)[2, 3] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    "column, text, message",
    [
        ("ability_correlation2.007", "-0.9", "differ from those of another row|must be 1"),
        ("ability_correlation2.007", "", "needs a correlation with each"),
        ("ability_correlation2.007", None, "slopes on 2 concepts"),
        ("coding.lowest_score", "0", "share one coding"),
        ("coding.lowest_score", "1.5", "whole number"),
        ("coding.reverse", "2", "1 for a reversed item"),
        ("coding.missing", "9", "a list of codes"),
    ],
)
def test_a_damaged_column_is_refused(tmp_path, column, text, message):
    sheet = sheet_of(replace(bank_with(8, 2), coding=Coding(1, ("2",), missing=("9",))))
    sheet.loc[3, column] = text
    with pytest.raises(InputError, match=message):
        read(sheet.drop(columns=column) if text is None else sheet, tmp_path)


@pytest.mark.parametrize(
    "text, name",
    [
        ('"",a1,a2,d1,d2,g,u\nI1,1.2,0.8,1.5,0.4,0,1\nI2,0.9,1.1,2.0,-1,0,1', "PC2PL"),
        ("item,a1,a2,d,g,u,d1,d2\nI1,1,1,0.5,0,1,NA,NA\nI2,1,1,NA,0.2,1,-1,2", "PC3PL"),
        ('"",a1,b1,b2,c\nI1,1,-1,1,0\nI2,1,-1,1,0.6', "rating scale"),
        ("item,lambdaj,delta1,delta2\nI1,0.3,-1,1", "rating scale"),
        ("item,a1,ak0,ak1,ak2,d0,d1,d2\nI1,1,0,1.4,2,0,1,0.5", "nominal"),
        ("item,a1,a2,a3,c1,c2,c3\nI1,-1,0.2,0.8,0.1,0.2,-0.3", "nominal"),
        ("item,a1,d,g,u,ak0,ak1,d0,d1\nI1,1,0.5,0,1,0,1,0,0.3", "nested logit"),
        ("item,a1,b1,t1,t2\nI1,1,0.5,2,1", "unfolding"),
        ("item,a1,d,g,u,logS\nI1,1,0.5,0,1,0.4", "5PL"),
        ("item,model,a1,d\nI1,2PL,1,0.5\nI2,ideal,1,-0.5", "ideal point"),
        ("item,itemtype,a1,d1,d2\nI1,sequential,1,1,0", "sequential"),
    ],
)
@pytest.mark.parametrize("item_model", [None, "graded"])
def test_other_models_are_refused_by_name(tmp_path, text, name, item_model):
    (file := tmp_path / "bank.csv").write_text(text)
    with pytest.raises(InputError, match=name) as refusal:
        read_bank(file, ReadOptions(item_model=item_model))
    assert "Empty the cell" not in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        "item,model,a1,a2,d1,d2,g,u\nI1,graded,1.2,0.8,1.5,0.4,0,1",
        "item,a1,a2,d,g,u,d1,d2\nI1,1.2,0.8,NA,NA,NA,1.5,0.4\nI2,1,1,0.5,0,1,NA,NA",
        "item,model,a1,b1,b2,c\nI1,graded,1,-1.5,-0.4,0",
    ],
)
def test_graded_items_that_look_like_them_are_read(tmp_path, text):
    (file := tmp_path / "bank.csv").write_text(text)
    assert read_bank(file).steps[0] == pytest.approx([1.5, 0.4])
