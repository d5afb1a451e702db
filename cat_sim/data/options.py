"""The base class of every block of options in a scenario, and the types of common fields."""

import ast
import inspect
import itertools
import re
import sys
import textwrap
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    SerializerFunctionWrapHandler,
    Tag,
    ValidationInfo,
    model_serializer,
    model_validator,
)
from pydantic_core import PydanticCustomError

from cat_sim.errors import suggestion

if TYPE_CHECKING:  # A type checker cannot follow `type(BaseModel)`, and needs the private name.
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)


def _describe_schema(schema: dict[str, Any], cls: type[BaseModel]) -> None:
    """Give a class's JSON Schema the prose of its docstring, and the docstrings of its fields."""
    if "description" in schema:
        schema["description"] = re.split(r"\n\n\w+:\n", schema["description"])[0]
    for key, text in _field_docstrings(cls).items():
        if text and key in schema["properties"]:
            schema["properties"][key]["description"] = text


class _ListsOptions(ModelMetaclass):
    # A class's `__doc__` is a property here, so that its options are listed only when it is read.

    @property
    def __doc__(cls: Any) -> str | None:
        own = cls.__dict__["__doc__"]
        return _with_options(own, cls) if own and cls.model_fields else own

    @__doc__.setter
    def __doc__(cls, text: str | None) -> None:
        type.__dict__["__doc__"].__set__(cls, text)


class Options(BaseModel, metaclass=_ListsOptions):
    """Frozen, checked options.

    The string below a field is its docstring, which `help()` and the scenario reference show. Those
    strings are read from the source only when one of the two asks, since reading them all would
    add a third of a second to every command.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
        json_schema_extra=_describe_schema,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        """Refuse an unknown key here, where the valid ones are at hand to suggest the nearest."""
        if isinstance(values, Mapping):
            valid = [field.alias or name for name, field in cls.model_fields.items()]
            for key in values:
                if key not in valid:
                    details = {"key": key, "advice": suggestion(key, valid)}
                    raise PydanticCustomError("unknown_key", "unknown key. {advice}", details)
        return values

    @model_serializer(mode="wrap")
    def _without_blanks(self, dump: SerializerFunctionWrapHandler) -> Any:
        """Serialise the options without those that are empty and would be so by default."""
        blank = [
            field.alias or name
            for name, field in type(self).model_fields.items()
            if _is_blank(getattr(self, name))
            and getattr(self, name) == field.get_default(call_default_factory=True)
        ]
        return {key: value for key, value in dump(self).items() if key not in blank}


def _with_options(docstring: str, cls: type[BaseModel]) -> str:
    """Add a list of a class's options to its docstring, before any example."""
    lines, meanings = ["\n\nOptions:"], _field_docstrings(cls)
    for name, field in cls.model_fields.items():
        key, default = field.alias or name, field.get_default(call_default_factory=True)
        label = "required" if field.is_required() else f"default {default!r}"
        entry = f"{key} ({label}): {meanings[key]}"
        lines += textwrap.wrap(entry, 92, initial_indent=" " * 4, subsequent_indent=" " * 8)
    prose, heading, example = inspect.cleandoc(docstring).partition("\n\nExample:\n")
    return prose + "\n".join(lines) + heading + example


def _field_docstrings(cls: type[BaseModel]) -> dict[str, str]:
    """Map each of a class's keys to its field's docstring, which may be inherited, or to ""."""
    found: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        if issubclass(base, Options):
            found |= _docstrings_in(base.__module__).get(base.__name__, {})
    return {field.alias or name: found.get(name, "") for name, field in cls.model_fields.items()}


@cache
def _docstrings_in(module: str) -> dict[str, dict[str, str]]:
    """Return class name -> field name -> docstring, for the classes of one module."""
    try:
        tree = ast.parse(inspect.getsource(sys.modules[module]))
    except (KeyError, OSError, TypeError):  # A class from a notebook has no source file.
        return {}
    found: dict[str, dict[str, str]] = {}
    for cls in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        for pair in itertools.pairwise(cls.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found.setdefault(cls.name, {})[name] = inspect.cleandoc(text)
    return found


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, tuple | list | dict) and not value)


def _beside_scenario(path: Path, info: ValidationInfo) -> Path:
    """Resolve a relative path against the scenario's folder."""
    folder = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).resolve()


InputPath = Annotated[Path, AfterValidator(_beside_scenario)]
"""A file or folder that is read. Its content is hashed into a run's manifest."""

_Row = TypeVar("_Row")
FileOrList = Annotated[
    Annotated[InputPath, Tag("(file)")] | Annotated[list[_Row], Field(min_length=1), Tag("(list)")],
    Discriminator(lambda value: "(file)" if isinstance(value, str | Path) else "(list)"),
]
"""A table in a file, or its rows written out."""

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
