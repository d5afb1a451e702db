"""The base of everything that a scenario can spell out."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator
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


def _beside_scenario(path: Path, info: ValidationInfo) -> Path:
    folder = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).resolve()


InputPath = Annotated[Path, AfterValidator(_beside_scenario)]
"""A file or folder that is read. Its content is hashed into a run's manifest."""

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
