"""Google's generateContent, on the Gemini API and on Vertex AI."""

from typing import Any

from gateway.core.formats.models.shapes import (
    Member,
    Model,
    ModelCall,
    Place,
    Proto,
    ServerTool,
    Shape,
    TextOr,
    opaque,
    written,
)

_STORED = ("gs://", "files/", "https://generativelanguage.googleapis.com/")


class _Model(Model):
    """`models/NAME` in the body is NAME in the path."""

    def visit(self, value: Any, place: Place, call: ModelCall) -> None:
        name = value.removeprefix("models/") if isinstance(value, str) else value
        super().visit(name, place, call)


class _FileUri(Shape):
    def visit(self, value: Any, place: Place, call: ModelCall) -> None:
        stored = isinstance(value, str) and value.startswith(_STORED)
        tool = ServerTool.STORED_FILES if stored else ServerTool.WEB_FETCH
        if tool not in call.server_tools:
            call.server_tools[tool] = f"{written(place)} is set"


_MEDIA: dict[str, Member] = {
    "fileData": Proto({"fileUri": _FileUri(), **opaque("mimeType displayName")}, closed=True),
    **opaque(
        """inlineData mediaProcessing mediaResolution audioMetadata documentMetadata imageMetadata
        spreadsheetMetadata videoMetadata"""
    ),
}
_PART = Proto(
    {
        "functionResponse": Proto({"parts": Proto(_MEDIA, closed=True)}),
        "executableCode": ServerTool.CODE_EXECUTION,
        "codeExecutionResult": ServerTool.CODE_EXECUTION,
        **_MEDIA,
        # toolCall and toolResponse only record what a tool that is listed under `tools` did.
        **opaque(
            """text thought thoughtSignature functionCall toolCall toolResponse partMetadata
            audioTranscription speechMetadata"""
        ),
    },
    closed=True,
)
_CONTENT = TextOr(Proto({"parts": TextOr(_PART)}))
_TOOL = Proto(
    {
        **opaque("functionDeclarations computerUse"),
        "googleSearch": ServerTool.WEB_SEARCH,
        "googleSearchRetrieval": ServerTool.WEB_SEARCH,
        "googleMaps": ServerTool.WEB_SEARCH,
        "enterpriseWebSearch": ServerTool.WEB_SEARCH,
        "exaAiSearch": ServerTool.WEB_SEARCH,
        "parallelAiSearch": ServerTool.WEB_SEARCH,
        "urlContext": ServerTool.WEB_FETCH,
        "codeExecution": ServerTool.CODE_EXECUTION,
        "fileSearch": ServerTool.FILE_SEARCH,
        "retrieval": Proto(
            {
                "vertexAiSearch": ServerTool.FILE_SEARCH,
                "vertexRagStore": ServerTool.FILE_SEARCH,
                "externalApi": ServerTool.WEB_FETCH,
                "disableAttribution": None,
            },
            closed=True,
        ),
        "mcpServers": ServerTool.MCP,
    },
    closed=True,
)
_FIELDS: dict[str, Member] = {
    "model": _Model(),
    "contents": _CONTENT,
    "systemInstruction": _CONTENT,
    "tools": _TOOL,
    # With either, the provider writes its answer to a bucket, which may be anyone's.
    "outputConfig": ServerTool.WEB_FETCH,
    "generationConfig": Proto(
        {"responseFormat": Proto({"video": Proto({"gcsUri": ServerTool.WEB_FETCH})})}
    ),
    "cachedContent": ServerTool.STORED_PROMPTS,
    **opaque(
        """cacheControl continuationToken labels modelArmorConfig safetySettings
        serviceTier store toolConfig"""
    ),
}

GENERATE = Proto({**_FIELDS, "generateContentRequest": Proto(_FIELDS, closed=True)})

_VERBS = "(?:generateContent|streamGenerateContent|countTokens)"
PATHS = {rf"/(?:models|tunedModels|endpoints)/(?P<model>[^/:]+):{_VERBS}": GENERATE}
