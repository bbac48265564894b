"""The kinds of value that several resources take and give."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from gateway.audit.write.encoding import timestamp
from gateway.core.units import parse_duration


def _seconds(value: Any) -> Any:
    return parse_duration(value) if isinstance(value, str) else value


Duration = Annotated[
    float,
    Field(allow_inf_nan=False, strict=True),
    BeforeValidator(_seconds),
    WithJsonSchema({"type": ["number", "string"], "examples": [3600, "1h"]}),
]
Time = Annotated[str, WithJsonSchema({"type": "string", "format": "date-time"})]


class RequestModel(BaseModel):
    """A mistyped key would leave a grant or token wider than was meant, so it is an error."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


def time_or_none(seconds: float | None) -> str | None:
    return None if seconds is None else timestamp(seconds)
