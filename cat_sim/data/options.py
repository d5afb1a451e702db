"""The base of everything that a scenario can spell out."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    model_serializer,
    model_validator,
)
from pydantic_core import PydanticCustomError

from cat_sim.errors import suggestion


class Options(BaseModel):
    """Frozen, checked options. A field's docstring becomes its entry in the scenario reference."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        # Only here are the valid keys at hand, to suggest the nearest.
        if isinstance(values, Mapping):
            valid = [field.alias or name for name, field in cls.model_fields.items()]
            for key in values:
                if key not in valid:
                    details = {"key": key, "cure": suggestion(key, valid)}
                    raise PydanticCustomError("unknown_key", "unknown key. {cure}", details)
        return values

    @model_serializer(mode="wrap")
    def _without_blanks(self, dump: SerializerFunctionWrapHandler) -> Any:
        """Leave out what is empty and would be so by default."""
        blank = [
            field.alias or name
            for name, field in type(self).model_fields.items()
            if _is_blank(getattr(self, name))
            and getattr(self, name) == field.get_default(call_default_factory=True)
        ]
        return {key: value for key, value in dump(self).items() if key not in blank}


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, tuple | list | dict) and not value)


def _beside_scenario(path: Path, info: ValidationInfo) -> Path:
    folder = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).resolve()


InputPath = Annotated[Path, AfterValidator(_beside_scenario)]
"""A file or folder that is read. Its content is hashed into a run's manifest."""

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
