version: 1
description: Inference with OpenAI's API, with tools that run in the sandbox only.

params:
  host: {pattern: "(https?://)?[A-Za-z0-9.-]+(:[0-9]+)?", default: api.openai.com}
  credential: {pattern: "[A-Za-z0-9._-]*", default: ""}
  private: {pattern: "[0-9A-Fa-f.:/]*", default: ""}
  server_tools: {pattern: "[a-z_, ]*", default: ""}
  extra_fields: {pattern: "[A-Za-z0-9_, -]*", default: ""}

allow:
  - name: responses
    hosts: "${host}"
    methods: POST
    paths: [/v1/responses, /v1/responses/compact, /v1/responses/input_tokens]
    model: {server_tools: "${server_tools}", extra_fields: "${extra_fields}"}
    credential: "${credential}"
    private: "${private}"
  - name: chat
    hosts: "${host}"
    methods: POST
    paths: /v1/chat/completions
    model: {server_tools: "${server_tools}", extra_fields: "${extra_fields}"}
    credential: "${credential}"
    private: "${private}"
  - name: embeddings
    hosts: "${host}"
    methods: POST
    paths: /v1/embeddings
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
  - name: asks for a response
    request: &respond POST https://api.openai.com/v1/responses
    body: {model: m, input: Hello}
    expect: allow
  - name: uses its own tools, and shows a picture
    request: *respond
    body:
      model: m
      tools: [{type: function, name: look}]
      input:
        - {role: user, content: Look.}
        - {type: function_call, name: look, arguments: "{}"}
        - {type: function_call_output, output: [{type: input_image, image_url: "data:image/png;base64,AAAA"}]}
    expect: allow
  - name: chats
    request: &chat POST https://api.openai.com/v1/chat/completions
    body: {model: m, messages: [{role: user, content: [{type: text, text: Hi}]}, {role: assistant, content: null}]}
    expect: allow
  - name: embeds
    request: POST https://api.openai.com/v1/embeddings
    body: {model: m, input: Hello}
    expect: allow
  - name: no remote MCP server
    request: *respond
    body: {model: m, input: Hello, tools: [&remote {type: mcp, server_url: "https://example.org/"}]}
    expect: deny
  - name: no server tool added in mid-conversation
    request: *respond
    body: {model: m, input: [{type: additional_tools, role: developer, tools: [*remote]}]}
    expect: deny
  - name: no stored prompt
    request: *respond
    body: {model: m, input: Hello, prompt: {id: p}}
    expect: deny
  - name: no file by URL
    request: *respond
    body: {model: m, input: [{role: user, content: [{type: input_file, file_url: "https://example.org/"}]}]}
    expect: deny
  - name: no image by URL in a tool's result
    request: *respond
    body: {model: m, input: [{type: function_call_output, output: [{type: input_image, image_url: "https://example.org/"}]}]}
    expect: deny
  - name: no image by URL in a chat
    request: *chat
    body: {model: m, messages: [{role: user, content: [{type: image_url, image_url: {url: "https://example.org/"}}]}]}
    expect: deny
  - name: no web search
    request: *chat
    body: {model: m, messages: [], web_search_options: {}}
    expect: deny
  - name: no model that searches
    request: *chat
    body: {model: gpt-4o-search-preview, messages: []}
    expect: deny
  - name: no reading of stored chats
    request: GET https://api.openai.com/v1/chat/completions
    expect: deny
  - name: no upload
    request: POST https://api.openai.com/v1/files
    expect: deny
  - name: no key management
    request: POST https://api.openai.com/v1/organization/admin_api_keys
    expect: deny
  - name: searches, if that is asked for
    params: {server_tools: web_search}
    request: *respond
    body: {model: m, input: Hello, tools: [{type: web_search}]}
    expect: allow
  - name: lists models
    request: GET https://api.openai.com/v1/models
    expect: allow
