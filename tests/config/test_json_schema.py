import pytest
import yaml
from jsonschema import Draft202012Validator

from cat_sim.config.json_schema import scenario_schema
from cat_sim.config.loading import shipped_scenarios
from tests.examples import known_bank_scenario


@pytest.fixture(scope="module")
def validator():
    Draft202012Validator.check_schema(schema := scenario_schema())
    return Draft202012Validator(schema)


def test_the_schema_takes_every_shipped_scenario_and_example(validator, shared):
    for path in [*shipped_scenarios().values(), *(shared / "examples").iterdir()]:
        errors = validator.iter_errors(yaml.safe_load(path.read_bytes()))
        assert [(path.name, error.json_path) for error in errors] == []


@pytest.mark.parametrize(
    "change",
    [
        {"sead": 1},
        {"p_n": 2},
        {"model": {"corelated": True}},
        {"strategies": {"a": {"then": "drule"}}},
        {"strategies": {"a": {"first": {"use": "initiald", "best_of": 0}}}},
    ],
)
def test_the_schema_refuses_mistakes(validator, change):
    assert validator.is_valid(known_bank_scenario())
    assert not validator.is_valid(known_bank_scenario(**change))
