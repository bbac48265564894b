"""What every mapping with fixed keys in a policy has in common."""

from typing import Self

from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from gateway.policy.load.validation import NO_VALUE

EMPTY = "an empty list or mapping is not taken as 'anything': fill it in, or take the key out"


class Section(BaseModel):
    """A mapping with fixed keys. None stands for a key that is left out, never for a null."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _has_value(cls, value: object) -> object:
        if value is None:
            raise ValueError(NO_VALUE)
        return value


class FilledSection(Section):
    @model_validator(mode="after")
    def _is_filled(self) -> Self:
        if not self.model_fields_set:
            raise ValueError(EMPTY)
        return self
