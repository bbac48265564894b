version: 1
description: Inference with Google's Gemini API, with tools that run in the sandbox only.

params:
  host: {pattern: "(https?://)?[A-Za-z0-9.-]+(:[0-9]+)?", default: generativelanguage.googleapis.com}
  credential: {pattern: "[A-Za-z0-9._-]*", default: ""}
  private: {pattern: "[0-9A-Fa-f.:/]*", default: ""}
  server_tools: {pattern: "[a-z_, ]*", default: ""}
  extra_fields: {pattern: "[A-Za-z0-9_, -]*", default: ""}

allow:
  - name: generate
    hosts: "${host}"
    methods: POST
    paths: ["/v1/models/*", "/v1beta/models/*", "/v1alpha/models/*"]
    model: {server_tools: "${server_tools}", extra_fields: "${extra_fields}"}
    credential: "${credential}"
    private: "${private}"
  - name: models
    hosts: "${host}"
    methods: GET
    has_body: false
    paths: [/v1/models, "/v1/models/*", /v1beta/models, "/v1beta/models/*"]
    credential: "${credential}"
    private: "${private}"

tests:
  - name: generates content
    request: &send POST https://generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent?alt=sse
    body: {contents: [{role: user, parts: [{text: Hello}]}]}
    expect: allow
  - name: uses its own tools, and shows a picture
    request: *send
    body:
      tools: [{function_declarations: [{name: look}]}]
      contents:
        - {role: model, parts: [{functionCall: {name: look, args: {fileData: x}}}]}
        - {role: user, parts: [{functionResponse: {name: look, response: {}}}, {inlineData: {data: AAAA}}]}
    expect: allow
  - name: counts tokens
    request: &count POST https://generativelanguage.googleapis.com/v1beta/models/m:countTokens
    body: {generateContentRequest: {model: models/m, contents: []}}
    expect: allow
  - name: lists models
    request: GET https://generativelanguage.googleapis.com/v1beta/models
    expect: allow
  - name: no search
    request: *send
    body: {contents: [], tools: [{googleSearch: {}}]}
    expect: deny
  - name: no web fetch
    request: *send
    body: {contents: [], tools: [{url_context: {}}]}
    expect: deny
  - name: no file by URL, even to count it
    request: *count
    body: {generateContentRequest: {contents: [{parts: [{fileData: {fileUri: "https://example.org/"}}]}]}}
    expect: deny
  - name: no cached content
    request: *send
    body: {contents: [], cachedContent: cachedContents/c}
    expect: deny
  - name: no batches
    request: POST https://generativelanguage.googleapis.com/v1beta/models/m:batchGenerateContent
    body: {batch: {}}
    expect: deny
  - name: no upload
    request: POST https://generativelanguage.googleapis.com/upload/v1beta/files
    expect: deny
