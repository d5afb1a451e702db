"""What the scenario's schema knows of an option: its meaning, its default and its unit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from cat_sim.config.catalogue import KINDS, scenario_classes
from cat_sim.config.json_schema import Schema, scenario_schema


@dataclass(frozen=True)
class Option:
    """One place in a scenario. Of a place that the schema lacks, nothing is known."""

    schema: Schema

    @classmethod
    def of_study(cls, study: str) -> "Option":
        known = scenario_classes().get(study)
        return cls(_definitions()[known.__name__] if known else {})

    @property
    def meaning(self) -> str:
        return self.schema.get("description", "").partition("\n\n")[0].replace("\n", " ")

    @property
    def default(self) -> Any:
        return self.schema.get("default")

    @property
    def unit(self) -> str:
        """`s` for a duration, `/s` for a rate, and otherwise empty."""
        return self._found("unit") or ""

    @property
    def is_choice(self) -> bool:
        return bool(self._found("enum")) and not self.kind

    @property
    def is_path(self) -> bool:
        return any(form.get("format") == "path" for form in _forms(self.schema))

    def component(self, name: str) -> "Option":
        """The built-in that `use: name` stands for here."""
        return Option(_definitions().get(f"{self.kind}.{name}", {}))

    def within(self, value: Any, key: str | int) -> "Option":
        """The place of `value[key]`, where `value` is what stands here."""
        if isinstance(value, list):
            places = self._found("prefixItems") or []
            return Option(
                places[int(key)] if int(key) < len(places) else self._found("items") or {}
            )
        if self.kind:
            use = value.get("use") if isinstance(value, dict) else value
            return self.component(str(use)).within(value, key)
        for form in _forms(self.schema):
            found = form.get("properties", {}).get(key, form.get("additionalProperties"))
            if isinstance(found, dict):
                return Option(found)
        return Option({})

    @property
    def holds_labels(self) -> bool:
        """Whether the keys under it are the user's own words, as under `strategies`."""
        return isinstance(self._found("additionalProperties"), dict)

    @property
    def kind(self) -> str:
        """Of the component that stands here, if one does."""
        return kind if (kind := self._found("$comment")) in KINDS else ""

    def _found(self, keyword: str) -> Any:
        return next((form[keyword] for form in _forms(self.schema) if keyword in form), None)


def _forms(schema: Schema) -> Iterator[Schema]:
    """A schema, and each alternative that it admits."""
    yield schema
    if "$ref" in schema:
        yield from _forms(_definitions()[schema["$ref"].rpartition("/")[2]])
    for form in schema.get("anyOf", ()):
        yield from _forms(form)


@cache
def _definitions() -> dict[str, Schema]:
    return scenario_schema()["$defs"]
