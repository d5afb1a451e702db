"""From a name in a scenario to a component: a built-in, an entry point or `module:Class`."""

import hashlib
import importlib
import inspect
import pickle
import pkgutil
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import cloudpickle
from pydantic import BaseModel, GetPydanticSchema, ValidationInfo
from pydantic_core import core_schema

from cat_sim.errors import InputError, suggestion

_Class = TypeVar("_Class", bound=type)

_BUILT_INS: dict[str, dict[str, type]] = defaultdict(dict)

# Importing these registers their names, for those who use the engine without a scenario.
_PACKAGES = ("cat_sim.selection", "cat_sim.models")

# Where a built component remembers how it was named, so that a scenario can be written back.
_SPELLING = "_cat_sim_spelling"
_SOURCE = "_cat_sim_source"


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
            example = next(iter(_BUILT_INS[kind]), "module:Class")
            raise ValueError(
                f"{built!r} cannot serve here, having no method {' or '.join(methods)}. "
                f"Name a component, such as {example}."
            )
        return built

    return GetPydanticSchema(
        lambda *_: core_schema.with_info_plain_validator_function(
            validate,
            serialization=core_schema.plain_serializer_function_ser_schema(
                partial(dump_component, kind)
            ),
        ),
        lambda *_: {"component": kind, "default_use": default},
    )


def name_of(kind: str, built: object) -> str:
    """What a scenario calls a component's class."""
    cls = type(built)
    names = [name for name, known in _BUILT_INS[kind].items() if known is cls]
    return names[0] if names else f"{cls.__module__}:{cls.__qualname__}"


def dump_component(kind: str, built: object) -> dict[str, Any]:
    """A component as a scenario would write it, with every option."""
    cls, use = type(built), name_of(kind, built)
    if isinstance(built, BaseModel):
        return {"use": use, **built.model_dump(by_alias=True)}
    attributes = getattr(built, "__dict__", {})
    options = {key: attributes[key] for key in _parameters(cls) if key in attributes}
    return attributes.get(_SPELLING, {"use": use, **options})


def state_digest(built: object) -> str:
    """A digest of what `spell` cannot see: a ready object's attributes, and its class's code."""
    if isinstance(built, BaseModel) or _SPELLING in getattr(built, "__dict__", {}):
        return ""
    code = [one.__code__ for one in vars(type(built)).values() if inspect.isfunction(one)]
    try:
        return hashlib.sha256(cloudpickle.dumps((built.__getstate__(), code))).hexdigest()
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"{type(built).__qualname__} cannot be copied ({error}). Keep only data in it."
        ) from error


def _build(kind: str, value: Any, default: str | None, context: Any) -> Any:
    if isinstance(value, type):
        raise ValueError(f"this is a class. Give an instance of it, as in {value.__name__}().")
    if isinstance(value, str):
        value = {"use": value}
    if not isinstance(value, Mapping):
        return value
    options = dict(value)
    name = options.pop("use", default)
    if not isinstance(name, str):
        raise ValueError(f"`use` must name the component. {suggestion('', _BUILT_INS[kind])}")
    cls = _find(kind, name, (context or {}).get("folder", Path.cwd()))
    if issubclass(cls, BaseModel):
        return cls.model_validate(options, context=context)
    # A bundle's size and a behaviour's share are the engine's business, so a user's class need not
    # ask for them.
    engines = {"share"} if kind == "behavior" else {"k"} if hasattr(cls, "choose") else set()
    engines = engines and engines - set(_parameters(cls))
    try:
        built = cls(**{key: value for key, value in options.items() if key not in engines})
    except TypeError as error:
        takes = ", ".join(_parameters(cls)) or "no options"
        raise ValueError(f"{name} refused its options: {error}. It takes {takes}.") from error
    attributes = getattr(built, "__dict__", {})
    attributes.update({key: options[key] for key in engines & options.keys()})
    attributes[_SPELLING] = {"use": name, **options}
    return built


def _find(kind: str, name: str, folder: Path) -> type:
    for package in _PACKAGES:
        importlib.import_module(package)
    if name in _BUILT_INS[kind]:
        return _BUILT_INS[kind][name]
    if ":" not in name and name not in installed(kind):
        cure = suggestion(name, [*_BUILT_INS[kind], *installed(kind)])
        raise ValueError(f"there is no '{name}'. {cure}")
    try:
        if ":" in name:
            _import_afresh(folder / f"{name.partition(':')[0]}.py")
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


def _import_afresh(file: Path) -> None:
    """Python would keep an earlier module of this name, from before an edit or another folder."""
    if not file.is_file() or file.stem in sys.stdlib_module_names:
        return
    source = file.read_bytes()
    if getattr(sys.modules.get(file.stem), _SOURCE, None) != (file, source):
        module = sys.modules[file.stem] = ModuleType(file.stem)
        vars(module).update({"__file__": str(file), _SOURCE: (file, source)})
        try:
            exec(compile(source, file, "exec"), vars(module))
        except BaseException:
            del sys.modules[file.stem]
            raise


def _parameters(cls: type) -> list[str]:
    return list(inspect.signature(cls).parameters)
