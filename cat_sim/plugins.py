"""From a name in a scenario to a component: a built-in, an entry point or `module:Class`."""

import importlib
import inspect
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import entry_points
from typing import Any, TypeVar

from pydantic import BaseModel, GetPydanticSchema, ValidationInfo
from pydantic_core import core_schema

from cat_sim.errors import suggestion

_Class = TypeVar("_Class", bound=type)

_BUILT_INS: dict[str, dict[str, type]] = defaultdict(dict)

# Importing these registers their names, for those who use the engine without a scenario.
_PACKAGES = ("cat_sim.selection", "cat_sim.models")

# Where a built component remembers how it was named, so that a scenario can be written back.
_SPELLING = "_cat_sim_spelling"


def register(kind: str, name: str) -> Callable[[_Class], _Class]:
    """Let scenarios name a class as a component of one kind, such as `first` or `arrivals`."""

    def remember(cls: _Class) -> _Class:
        _BUILT_INS[kind][name] = cls
        return cls

    return remember


def built_ins() -> dict[str, dict[str, type]]:
    """Kind -> name -> class."""
    return {kind: dict(sorted(classes.items())) for kind, classes in _BUILT_INS.items()}


def installed(kind: str) -> list[str]:
    """The names that other packages offer in the entry-point group `cat_sim.<kind>`."""
    return sorted(entry_points(group=f"cat_sim.{kind}").names)


def component(
    kind: str,
    *methods: str,
    default: str | None = None,
    shorthand: Callable[[Any], Any] = lambda value: value,
) -> Any:
    """An annotation for a field that holds a component, which has one of `methods`.

    The field takes `name`, `{use: name, option: value}` or a ready object. `shorthand` may first
    rewrite other spellings into one of these.
    """

    def validate(value: Any, info: ValidationInfo) -> Any:
        built = _build(kind, shorthand(value), default, info.context)
        if not any(hasattr(built, method) for method in methods):
            raise ValueError(
                f"{built!r} cannot serve here, having no method {' or '.join(methods)}. "
                f"Name a component, such as {next(iter(_BUILT_INS[kind]))}."
            )
        return built

    return GetPydanticSchema(
        lambda *_: core_schema.with_info_plain_validator_function(
            validate,
            serialization=core_schema.plain_serializer_function_ser_schema(partial(spell, kind)),
        ),
        lambda *_: {"component": kind, "default_use": default},
    )


def spell(kind: str, built: object) -> dict[str, Any]:
    """A component as a scenario would write it, with every option."""
    cls = type(built)
    names = [name for name, known in _BUILT_INS[kind].items() if known is cls]
    use = names[0] if names else f"{cls.__module__}:{cls.__qualname__}"
    if isinstance(built, BaseModel):
        return {"use": use, **built.model_dump(by_alias=True)}
    attributes = getattr(built, "__dict__", {})
    options = {key: attributes[key] for key in _parameters(cls) if key in attributes}
    return attributes.get(_SPELLING, {"use": use, **options})


def _build(kind: str, value: Any, default: str | None, context: Any) -> Any:
    if isinstance(value, str):
        value = {"use": value}
    if not isinstance(value, Mapping):
        return value
    options = dict(value)
    name = options.pop("use", default)
    if not isinstance(name, str):
        raise ValueError(f"`use` must name the component. {suggestion('', _BUILT_INS[kind])}")
    cls = _find(kind, name)
    if issubclass(cls, BaseModel):
        return cls.model_validate(options, context=context)
    # A bundle's size is the engine's business, so a user's class need not ask for it.
    engines = {"k"} - set(_parameters(cls)) if hasattr(cls, "choose") else set()
    try:
        built = cls(**{key: value for key, value in options.items() if key not in engines})
    except TypeError as error:
        takes = ", ".join(_parameters(cls)) or "no options"
        raise ValueError(f"{name} refused its options: {error}. It takes {takes}.") from error
    attributes = getattr(built, "__dict__", {})
    attributes.update({key: options[key] for key in engines & options.keys()})
    attributes[_SPELLING] = {"use": name, **options}
    return built


def _find(kind: str, name: str) -> type:
    for package in _PACKAGES:
        importlib.import_module(package)
    if name in _BUILT_INS[kind]:
        return _BUILT_INS[kind][name]
    if ":" not in name and name not in installed(kind):
        cure = suggestion(name, [*_BUILT_INS[kind], *installed(kind)])
        raise ValueError(f"there is no '{name}'. {cure}")
    try:
        if ":" in name:
            found = pkgutil.resolve_name(name)
        else:
            found = entry_points(group=f"cat_sim.{kind}")[name].load()
    except Exception as error:
        raise ValueError(
            f"cannot load {name} ({type(error).__name__}: {error}). "
            "Put a working module beside the scenario, or install it."
        ) from error
    if not isinstance(found, type):
        raise ValueError(f"{name} is not a class. Name one as module:Class.")
    return found


def _parameters(cls: type) -> list[str]:
    return list(inspect.signature(cls).parameters)
