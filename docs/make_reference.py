"""Write docs/reference.md from the scenario schema: `make reference`."""

import json
from collections.abc import Iterator
from pathlib import Path

from cat_sim.config.catalogue import KINDS, component_classes, scenario_classes
from cat_sim.config.json_schema import Schema, scenario_schema
from cat_sim.config.scenario import Scenario

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """\
# Scenario reference

`make reference` generates this page from the schema. [Scenarios](scenarios.md) explains how keys,
components and sweeps are written. A number that stands for a time or a rate may carry its unit, as
in `80ms` or `120/min`."""
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_BOUNDS |= {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
_WORDS = {"integer": "whole number", "string": "text", "boolean": "true or false"}


class Reference:
    """The page's text. It collects the nested blocks as its tables link to them."""

    def __init__(self) -> None:
        self.definitions = scenario_schema()["$defs"]
        self.blocks: list[str] = []

    def paragraphs(self) -> Iterator[str]:
        common = {*Scenario.model_fields, "sweep"}
        studies = {name: self.definitions[cls.__name__] for name, cls in scenario_classes().items()}
        yield from (INTRODUCTION, "## Keys of every study")
        yield self._table(studies["cold_start"], common - {"study"})
        for name, study in studies.items():
            yield from (f"## `study: {name}`", _sentence(study))
            yield self._table(study, study["properties"].keys() - common)
        for kind, heading in KINDS.items():
            yield from (f'<a id="{kind}"></a>', f"## {heading}")
            for name in component_classes()[kind]:
                own = self.definitions[f"{kind}.{name}"]
                yield from (f"### `{name}`", _sentence(own))
                yield self._table(own, own["properties"].keys() - {"use"})
        yield "## Blocks"
        for name in self.blocks:  # A block's table may add further ones.
            block = self.definitions[name]
            yield from (
                f"### {name}",
                _sentence(block),
                self._table(block, set(block["properties"])),
            )

    def _table(self, block: Schema, keys: set[str]) -> str:
        rows = [
            f"| `{key}` | {self._takes(field)} | {_default(block, key)} | {_sentence(field)} |"
            for key, field in block["properties"].items()
            if key in keys
        ]
        head = ["| Key | Takes | Default | Meaning |", "|---|---|---|---|"]
        return "\n".join(head + rows) if rows else ""

    def _takes(self, field: Schema) -> str:
        """Say in words what a key takes, with a link to a block or a kind of component."""
        if "$comment" in field:
            kind = field["$comment"]
            return f"[component](#{kind})" if kind in KINDS else "`module:Class`"
        if "$ref" in field:
            name = field["$ref"].rpartition("/")[2]
            if name not in self.blocks:
                self.blocks.append(name)
            return f"[{name}](#{name.lower()})"
        if "anyOf" in field:
            choices = (self._takes(one) for one in field["anyOf"] if one.get("type") != "null")
            words = list(dict.fromkeys(choices))
            single = [word for word in words if f"list of {word}" in words]
            return ", or ".join(word for word in words if word not in single)
        if "enum" in field or "const" in field:
            values = field.get("enum") or [field["const"]]
            return ", ".join(f"`{value}`" for value in values if value is not None)
        kind = field.get("type", "value")
        kind = kind[0] if isinstance(kind, list) else kind
        if kind == "array":
            inner = field.get("items") or field.get("prefixItems", [{}])[0]
            return f"list of {self._takes(inner)}" if inner else "list"
        if kind == "object":
            inner = field.get("additionalProperties")
            return f"name → {self._takes(inner)}" if isinstance(inner, dict) else "keys and values"
        bounds = [f"{sign} {field[key]:,.10g}" for key, sign in _BOUNDS.items() if key in field]
        word = "path" if field.get("format") == "path" else _WORDS.get(kind, kind)
        return " ".join([word, " and ".join(bounds)]).strip()


def _sentence(schema: Schema) -> str:
    return " ".join(schema.get("description", "").split()).replace("|", r"\|")


def _default(block: Schema, key: str) -> str:
    if key in block.get("required", ()):
        return "required"
    default = block["properties"][key].get("default")
    return "" if default in (None, []) else f"`{json.dumps(default)}`".replace('"', "")


def reference() -> str:
    return "\n\n".join(filter(None, Reference().paragraphs())) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
