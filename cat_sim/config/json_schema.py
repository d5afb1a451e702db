"""The JSON Schema of scenarios, for editors. The loader has the last word on what is valid."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from cat_sim.config.catalogue import component_classes, scenario_classes

Schema = dict[str, Any]

_USERS_OWN = {"type": "string", "pattern": r"^[\w.]+:[\w.]+$"}
_DURATION = {"type": ["number", "string"], "pattern": r"^\s*[\d.]"}
_SHORTHANDS = {"distribution": _DURATION, "think_time": _DURATION, "arrivals": {"type": "array"}}
_SWEEP = {
    "type": ["object", "null"],
    "additionalProperties": {"type": "array", "minItems": 1},
    "description": "Dotted keys, each with its values. Every combination is run.",
}


class _AsWritten(GenerateJsonSchema):
    """A generator that also admits what validators rewrite: `80ms`, and one value for a list."""

    def function_before_schema(self, schema: Any) -> Schema:
        strict = super().function_before_schema(schema)
        if strict.get("type") == "number":
            return strict | {"type": ["number", "string"]}
        if strict.get("type") == "array" and "items" in strict:
            return {"anyOf": [strict, strict["items"]]}
        return strict

    def str_schema(self, schema: Any) -> Schema:
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def scenario_schema() -> Schema:
    """Build the schema. A built-in component's definition is named `KIND.NAME`."""
    named, studies = component_classes(), scenario_classes()
    models = [*studies.values(), *(cls for kind in named.values() for cls in kind.values())]
    references, top = models_json_schema(
        [(cls, "validation") for cls in dict.fromkeys(models) if issubclass(cls, BaseModel)],
        schema_generator=_AsWritten,
    )
    definitions = top["$defs"]

    def definition(cls: type) -> Schema:
        return definitions[references[cls, "validation"]["$ref"].rpartition("/")[2]]

    for kind, members in named.items():
        for name, cls in members.items():
            own = definition(cls)
            use = {"use": {"const": name, "description": own.get("description", "")}}
            definitions[f"{kind}.{name}"] = own | {"properties": use | own["properties"]}
    for scenario in studies.values():
        definition(scenario)["properties"]["sweep"] = _SWEEP
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "cat-sim scenario",
        "type": "object",
        "properties": {"study": {"enum": list(studies)}},
        "required": ["study"],
        "allOf": [
            _when("study", name, references[scenario, "validation"])
            for name, scenario in studies.items()
        ],
        "$defs": _with_components(definitions, named),
    }


def _when(key: str, value: str, then: Schema) -> Schema:
    return {"if": {"properties": {key: {"const": value}}, "required": [key]}, "then": then}


def _with_components(schema: Any, named: dict[str, dict[str, type]]) -> Any:
    """Spell out the placeholders that `plugins.component` left."""
    if isinstance(schema, list):
        return [_with_components(entry, named) for entry in schema]
    if not isinstance(schema, dict):
        return schema
    rest = {key: _with_components(value, named) for key, value in schema.items()}
    if "default_use" not in rest:
        return rest
    kind, default = rest.pop("component"), rest.pop("default_use")
    options = {name: {"$ref": f"#/$defs/{kind}.{name}"} for name in named.get(kind, ())}
    name = {"anyOf": [{"enum": list(options)}, _USERS_OWN]}
    cases: list[Any] = [_when("use", *option) for option in options.items()]
    with_options = {
        "type": "object",
        "properties": {"use": name},
        "allOf": cases or [True],
        "if": {"not": {"required": ["use"]}},
        "then": options[default] if default else {"required": ["use"]},
    }
    spellings = [name, with_options, *filter(None, [_SHORTHANDS.get(kind)])]
    return rest | {"$comment": kind, "anyOf": spellings}
