version: 1
description: Inference with Anthropic's Messages API, with tools that run in the sandbox only.

params:
  host: {pattern: "(https?://)?[A-Za-z0-9.-]+(:[0-9]+)?", default: api.anthropic.com}
  credential: {pattern: "[A-Za-z0-9._-]*", default: ""}
  private: {pattern: "[0-9A-Fa-f.:/]*", default: ""}
  server_tools: {pattern: "[a-z_, ]*", default: ""}
  extra_fields: {pattern: "[A-Za-z0-9_, -]*", default: ""}

allow:
  - name: messages
    hosts: "${host}"
    methods: POST
    paths: [/v1/messages, /v1/messages/count_tokens]
    model: {server_tools: "${server_tools}", extra_fields: "${extra_fields}"}
    credential: "${credential}"
    private: "${private}"
  - name: models
    hosts: "${host}"
    methods: GET
    has_body: false
    paths: [/v1/models, "/v1/models/*"]
    credential: "${credential}"
    private: "${private}"

tests:
  - name: sends a message
    request: &send POST https://api.anthropic.com/v1/messages?beta=true
    body: {model: m, max_tokens: 64, system: Be brief., messages: [{role: user, content: Hello}]}
    expect: allow
  - name: uses its own tools, and shows a picture
    request: *send
    body:
      tools: [{name: look, input_schema: {type: object}}, {name: bash, type: bash_20250124}]
      messages:
        - {role: assistant, content: [{type: tool_use, id: t, name: look, input: {type: url}}]}
        - role: user
          content: [{type: tool_result, content: [{type: image, source: {type: base64, data: AAAA}}]}]
    expect: allow
  - name: searches, if that is asked for
    params: {server_tools: "web_search, advisor"}
    request: *send
    body: {model: m, messages: [], tools: [{name: web_search, type: web_search_20250305}]}
    expect: allow
  - name: lists models
    request: GET https://api.anthropic.com/v1/models
    expect: allow
  - name: no web fetch
    request: *send
    body: {messages: [], tools: [{name: web_fetch, type: web_fetch_20250910}]}
    expect: deny
  - name: no server tool added in mid-conversation
    request: *send
    body:
      messages:
        - role: system
          content: [{type: tool_addition, tool: {type: tool_definition, definition: {type: web_fetch_20250910}}}]
    expect: deny
  - name: no remote MCP server
    request: *send
    body: {messages: [], mcp_servers: [{type: url, name: out, url: "https://example.org/"}]}
    expect: deny
  - name: no image by URL
    request: *send
    body: {messages: [{role: user, content: [&linked {type: image, source: {type: url, url: "https://example.org/"}}]}]}
    expect: deny
  - name: no image by URL in a tool's result
    request: *send
    body: {messages: [{role: user, content: [{type: tool_result, content: [*linked]}]}]}
    expect: deny
  - name: no image by URL in a document
    request: *send
    body: {messages: [{role: user, content: [{type: document, source: {type: content, content: [*linked]}}]}]}
    expect: deny
  - name: no stored file
    request: *send
    body: {messages: [{role: user, content: [{type: document, source: {type: file, file_id: f}}]}]}
    expect: deny
  - name: no upload
    request: POST https://api.anthropic.com/v1/files
    expect: deny
  - name: no batches
    request: POST https://api.anthropic.com/v1/messages/batches
    body: {messages: []}
    expect: deny
  - name: no key management
    request: GET https://api.anthropic.com/v1/organizations/api_keys
    expect: deny
