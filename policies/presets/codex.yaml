# `gateway run` also shows the agent's installation, gives it a settings directory, and keeps only
# the first credential whose variable is set.
version: 1
description: Codex, with an API key.

credentials:
  codex:
    hosts: [api.openai.com, chatgpt.com]
    source: {env: CODEX_API_KEY}
    placeholder: {env: CODEX_API_KEY}
  codex-openai:
    hosts: [api.openai.com, chatgpt.com]
    source: {env: OPENAI_API_KEY}
    placeholder: {env: OPENAI_API_KEY}

include:
  - {use: "preset:openai", with: {credential: codex}}
  - {use: "preset:openai", with: {credential: codex-openai}}

allow:
  - name: model-catalog
    hosts: chatgpt.com
    methods: GET
    has_body: false
    paths: /backend-api/codex/models
    credential: codex
  - name: model-catalog-openai
    hosts: chatgpt.com
    methods: GET
    has_body: false
    paths: /backend-api/codex/models
    credential: codex-openai
  - name: announcements
    hosts: raw.githubusercontent.com
    methods: GET
    has_body: false
    paths: /openai/codex/main/announcement_tip.toml
    query: {"*": []}

deny:
  - {name: telemetry, hosts: ab.chatgpt.com, quiet: true}

tests:
  - name: calls the model
    request: POST https://api.openai.com/v1/responses
    body: {model: m, input: Hello}
    expect: allow
    credential: codex
  - name: lists models
    request: GET https://chatgpt.com/backend-api/codex/models?client_version=1.0.0
    expect: allow
  - name: no cloud task
    request: POST https://chatgpt.com/backend-api/wham/tasks
    expect: deny
  - name: no telemetry
    request: POST https://ab.chatgpt.com/otlp/v1/metrics
    expect: deny
    reason: denied_by_rule
