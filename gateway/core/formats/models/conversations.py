"""A model call as plain JSON, for `when`, `narrow` and `record`, if `json_body` refuses it.

A conversation holds whatever its tools took and gave, and comes back whole with each request. So
half of a surrogate pair passes anywhere in it, and keys that differ only in letter case pass in a
tool's own data. The rest of the call is read as strictly as any body.
"""

from typing import Any

from gateway.core.formats import json_body, json_pairs

_CONVERSATION = frozenset(
    """messages input contents system instructions systemInstruction system_instruction tools
    toolConfig functions generateContentRequest""".split()  # noqa: SIM905
)
_TOOL_DATA = frozenset(
    """input args arguments response json env input_schema input_examples output_schema parameters
    parametersJsonSchema parameters_json_schema""".split()  # noqa: SIM905
)


def read(data: bytes) -> dict[str, Any]:
    """Raises ValueError."""
    json_body.check_bounds(data, json_pairs.MOST_VALUES)
    objects = json_body.Objects()

    def plain(value: Any, tool_data: frozenset[str], *, opaque: bool = False) -> Any:
        if isinstance(value, tuple):
            pairs = [(k, plain(v, tool_data, opaque=opaque or k in tool_data)) for k, v in value]
            return dict(pairs) if opaque else objects.build(pairs)
        if isinstance(value, list):
            return [plain(each, tool_data, opaque=opaque) for each in value]
        if isinstance(value, bytes):
            return json_body.number(value.decode(), any_length=opaque)
        return value

    call = objects.build(
        [
            (key, plain(value, _TOOL_DATA if key in _CONVERSATION else frozenset()))
            for key, value in json_pairs.read(data)
        ]
    )
    json_body.check_surrogates({k: v for k, v in call.items() if k not in _CONVERSATION})
    return call
