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

_PACKAGES = ("cat_sim.selection", "cat_sim.models")
"""Importing these registers their names, which a `Strategy` needs when there is no scenario."""

_AS_WRITTEN = "_cat_sim_spelling"
"""The attribute in which a user's component remembers how the scenario named it."""

_SOURCE = "_cat_sim_source"
"""The attribute in which a user's module remembers the file and the text that it came from."""


def register(kind: str, name: str) -> Callable[[_Class], _Class]:
    """Let scenarios name a class as a component of one kind, such as `first` or `arrivals`."""

    def remember(cls: _Class) -> _Class:
        _BUILT_INS[kind][name] = cls
        return cls

    return remember


def built_ins() -> dict[str, dict[str, type]]:
    """Return kind -> name -> class, for the built-in components that have been imported."""
    return {kind: dict(sorted(classes.items())) for kind, classes in _BUILT_INS.items()}


def installed(kind: str) -> list[str]:
    """List the names that other packages offer in the entry-point group `cat_sim.<kind>`."""
    return sorted(entry_points(group=f"cat_sim.{kind}").names)


def component(
    kind: str,
    *methods: str,
    default: str | None = None,
    shorthand: Callable[[Any], Any] = lambda value: value,
) -> Any:
    """Make the annotation of a field that holds a built-in, or an object with one of `methods`.

    The field takes `name`, `{use: name, option: value}` or a ready object. `shorthand` may first
    rewrite other forms into one of these, and `default` is the name where `use` is left out.
    """

    def validate(value: Any, info: ValidationInfo) -> Any:
        built = _build(kind, shorthand(value), default, info.context)
        is_built_in = type(built) in _BUILT_INS[kind].values()
        if not (is_built_in or any(hasattr(built, method) for method in methods)):
            example = next(iter(_BUILT_INS[kind]), "module:Class")
            raise ValueError(
                f"{built!r} cannot serve here, having no method {' or '.join(methods)}. "
                f"Name a component, such as {example}."
            )
        return built

    dump = core_schema.plain_serializer_function_ser_schema(partial(dump_component, kind))
    return GetPydanticSchema(
        lambda *_: core_schema.with_info_plain_validator_function(validate, serialization=dump),
        lambda *_: {"component": kind, "default_use": default},
    )


def name_of(kind: str, built: object) -> str:
    """Return what a scenario calls a component's class."""
    cls = type(built)
    names = [name for name, known in _BUILT_INS[kind].items() if known is cls]
    return names[0] if names else f"{cls.__module__}:{cls.__qualname__}"


def dump_component(kind: str, built: object) -> dict[str, Any]:
    """Write a component as a scenario would, with every option."""
    cls, use = type(built), name_of(kind, built)
    if isinstance(built, BaseModel):
        return {"use": use, **built.model_dump(by_alias=True)}
    attributes = getattr(built, "__dict__", {})
    options = {key: attributes[key] for key in _parameters(cls) if key in attributes}
    return attributes.get(_AS_WRITTEN, {"use": use, **options})


def state_digest(built: object) -> str:
    """Digest what `dump_component` cannot see: a ready object's attributes and its code."""
    if isinstance(built, BaseModel) or _AS_WRITTEN in getattr(built, "__dict__", {}):
        return ""
    code = [one.__code__ for one in vars(type(built)).values() if inspect.isfunction(one)]
    try:
        return hashlib.sha256(cloudpickle.dumps((built.__getstate__(), code))).hexdigest()
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"{type(built).__qualname__} cannot be copied ({error}). Keep only data in it."
        ) from error


def _build(kind: str, value: Any, default: str | None, context: Any) -> Any:
    """Make a component from its name or its mapping. A ready object stays as it is."""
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
    # The engine reads a behaviour's `share` and a stage's `k`, so a class need not take them.
    key = "share" if kind == "behavior" else "k" if hasattr(cls, "choose") else None
    for_engine = {key: options[key]} if key in options and key not in _parameters(cls) else {}
    try:
        built = cls(**{key: value for key, value in options.items() if key not in for_engine})
    except TypeError as error:
        takes = ", ".join(_parameters(cls)) or "no options"
        raise ValueError(f"{name} refused its options: {error}. It takes {takes}.") from error
    getattr(built, "__dict__", {}).update({**for_engine, _AS_WRITTEN: {"use": name, **options}})
    return built


def _find(kind: str, name: str, folder: Path) -> type:
    """Look a class up among the built-ins, the entry points and the modules in `folder`."""
    for package in _PACKAGES:
        importlib.import_module(package)
    if name in _BUILT_INS[kind]:
        return _BUILT_INS[kind][name]
    if ":" not in name and name not in installed(kind):
        advice = suggestion(name, [*_BUILT_INS[kind], *installed(kind)])
        raise ValueError(f"there is no '{name}'. {advice}")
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
    """Import a module from a file, unless the same text from the same file is imported already.

    A plain import would keep an earlier module of this name, from before an edit or from another
    folder.
    """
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
