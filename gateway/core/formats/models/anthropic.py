"""Anthropic's Messages API, also as Vertex AI serves it."""

from gateway.core.formats.models.shapes import Model, Object, ServerTool, TextOr, Union, opaque

_BLOCK = Union()
_CONTENT = Object({"content": TextOr(_BLOCK)})

_TOOL = (
    Union()
    .of([None, "custom"])
    .of("bash_* computer_* memory_* text_editor_* browser_toolset_* computer_toolset_* wait_*")
    .of("web_search_*", ServerTool.WEB_SEARCH)
    .of("web_fetch_*", ServerTool.WEB_FETCH)
    .of("code_execution_*", ServerTool.CODE_EXECUTION)
    .of("mcp_toolset", ServerTool.MCP)
    .of("advisor_*", (ServerTool.ADVISOR, Object({"model": Model()})))
    .of("tool_search_tool_bm25 tool_search_tool_bm25_*", ServerTool.TOOL_SEARCH)
    .of("tool_search_tool_regex tool_search_tool_regex_*", ServerTool.TOOL_SEARCH)
)
_TOOL_CHANGE = (
    Union()
    .of("tool_reference")
    .of("tool_definition", Object({"definition": _TOOL}))
    .of("mcp_tool_reference mcp_toolset_reference", ServerTool.MCP)
)
_SOURCE = (
    Union()
    .of("base64 text")
    .of("content", _CONTENT)
    .of("url", ServerTool.WEB_FETCH)
    .of("file", ServerTool.STORED_FILES)
)
# A call that has no result yet is run when the conversation comes back.
_SERVER_TOOL_USE = (
    Union("name")
    .of("web_search", ServerTool.WEB_SEARCH)
    .of("web_fetch", ServerTool.WEB_FETCH)
    .of("code_execution bash_code_execution text_editor_code_execution", ServerTool.CODE_EXECUTION)
    .of("advisor", ServerTool.ADVISOR)
    .of("tool_search_tool_regex tool_search_tool_bm25", ServerTool.TOOL_SEARCH)
)
_FETCHED = Union().of("web_fetch_tool_result_error").of("web_fetch_result", _CONTENT)

(
    _BLOCK.of("text thinking redacted_thinking tool_use tool_reference browser_state fallback")
    .of("tool_result search_result", _CONTENT)
    .of("image document", Object({"source": _SOURCE}))
    .of("compaction", Object({"tool_changes": _BLOCK}))
    .of("tool_addition tool_removal", Object({"tool": _TOOL_CHANGE}))
    .of("server_tool_use", _SERVER_TOOL_USE)
    .of("web_search_tool_result", ServerTool.WEB_SEARCH)
    .of("web_fetch_tool_result", (ServerTool.WEB_FETCH, Object({"content": _FETCHED})))
    .of("code_execution_tool_result bash_code_execution_tool_result", ServerTool.CODE_EXECUTION)
    .of("text_editor_code_execution_tool_result container_upload", ServerTool.CODE_EXECUTION)
    .of("advisor_tool_result", ServerTool.ADVISOR)
    .of("tool_search_tool_result", ServerTool.TOOL_SEARCH)
    .of("mcp_tool_use mcp_tool_listing", ServerTool.MCP)
    .of("mcp_tool_result", (ServerTool.MCP, _CONTENT))
)

MESSAGES = Object(
    {
        "model": Model(),
        "fallbacks": TextOr(Object({"model": Model()})),
        "messages": _CONTENT,
        "system": TextOr(_BLOCK),
        "tools": _TOOL,
        "mcp_servers": ServerTool.MCP,
        "container": ServerTool.CODE_EXECUTION,
        **opaque(
            """anthropic_beta anthropic_version billing_policy cache_control compaction
            context_management diagnostics fallback_credit_token inference_geo max_tokens metadata
            output_config output_format resumption safeguards server_timeout_minutes service_tier
            speed stop_sequences stream temperature thinking thread tool_choice top_k top_p"""
        ),
    }
)

PATHS = {
    r"/v1/messages(?:/count_tokens)?": MESSAGES,
    r"/publishers/anthropic/models/count-tokens:rawPredict": MESSAGES,
    r"/publishers/anthropic/models/(?P<model>[^/:]+):(?:rawPredict|streamRawPredict)": MESSAGES,
}
