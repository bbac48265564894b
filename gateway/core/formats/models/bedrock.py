"""Amazon Bedrock's Converse, and InvokeModel for the models whose own format is known."""

import base64
from typing import Any

from gateway.core.formats import json_pairs
from gateway.core.formats.models.anthropic import MESSAGES
from gateway.core.formats.models.openai import CHAT
from gateway.core.formats.models.shapes import (
    Member,
    ModelCall,
    Object,
    Place,
    ServerTool,
    Shape,
    Union,
    opaque,
    written,
)

# Nothing can be removed from a nested request, so an unknown field in one is denied.
_ANTHROPIC = Object(MESSAGES.members, closed=True)


class _Unknown(Object):
    """Still a model call, so that a deny rule covers it."""

    def visit(self, value: Any, place: Place, call: ModelCall) -> None:
        call.unknown = "the id is a stored prompt's, or the model's own format is unknown"


class _EncodedRequest(Shape):
    def visit(self, value: Any, place: Place, call: ModelCall) -> None:
        try:
            request = json_pairs.read(base64.b64decode(value, validate=True))
        except (TypeError, ValueError):
            raise ValueError(f"{written(place)} is not a JSON object in base64") from None
        _ANTHROPIC.visit(request, place, call)


_SOURCE = Object(
    {"s3Location": ServerTool.STORED_FILES, **opaque("bytes text content")}, closed=True
)
_MEDIA: dict[str, Member] = dict.fromkeys(
    ("image", "document", "video", "audio"), Object({"source": _SOURCE})
)
_RESULT = Object({**_MEDIA, **opaque("json text searchResult")}, closed=True)
_BLOCK = Object(
    {
        **_MEDIA,
        "toolResult": Object({"content": _RESULT}),
        "toolAddition": Object({"tool": Object({"serverName": ServerTool.MCP})}),
        **opaque(
            """text toolUse toolRemoval guardContent cachePoint reasoningContent citationsContent
            searchResult"""
        ),
    },
    closed=True,
)
_SYSTEM_TOOL = (
    Union("name")
    .of("nova_grounding", ServerTool.WEB_SEARCH)
    .of("nova_code_interpreter", ServerTool.CODE_EXECUTION)
)
_TOOL = Object({"systemTool": _SYSTEM_TOOL, **opaque("toolSpec cachePoint")}, closed=True)
_MODEL_FIELDS = opaque("inferenceConfig reasoningConfig reasoning_config reasoning_effort")

CONVERSE = Object(
    {
        "messages": Object({"content": _BLOCK}),
        "system": _BLOCK,
        "toolConfig": Object({"tools": _TOOL}),
        "additionalModelRequestFields": Object({**MESSAGES.members, **_MODEL_FIELDS}, closed=True),
        "promptVariables": ServerTool.STORED_PROMPTS,
        **opaque(
            """additionalModelResponseFieldPaths guardrailConfig inferenceConfig outputConfig
            performanceConfig projectIdentifier requestMetadata serviceTier"""
        ),
    }
)
_COUNTED = {
    "converse": Object(CONVERSE.members, closed=True),
    "invokeModel": Object({"body": _EncodedRequest()}, closed=True),
}
COUNT_TOKENS = Object({"input": Object(_COUNTED, closed=True)})


def _invoked(shape: Object, more: str = "") -> Object:
    return Object({**shape.members, **opaque(f"amazon-bedrock-guardrailConfig {more}")})


def _invoke(model: str) -> str:
    return rf"/model/(?P<model>{model})/invoke(?:-with-response-stream)?"


# The ARN of a stored prompt is no model: the prompt brings its own model and tools.
_MODEL = r"(?![^/]*:prompt/).+"
PATHS = {
    rf"/model/(?P<model>{_MODEL})/converse(?:-stream)?": CONVERSE,
    rf"/model/(?P<model>{_MODEL})/count-tokens": COUNT_TOKENS,
    _invoke(r"(?:.*[./])?amazon\.nova-(?:2-)?(?:micro|lite|pro|premier)[^/]*"): _invoked(
        CONVERSE, "schemaVersion"
    ),
    _invoke(r"(?:.*[./])?openai\.[^/]+"): _invoked(CHAT),
    # A profile's ARN does not say whose model it is. Claude Code calls them.
    _invoke(r"(?:.*[./])?anthropic\.[^/]+|arn:[^/]+:application-inference-profile/\w+"): _invoked(
        MESSAGES
    ),
    r"/model/(?P<model>.+)/(?:converse|invoke|count-tokens)[a-z-]*": _Unknown({}),
}
