# `gateway run` also shows the agent's installation, gives it a settings directory, and keeps for
# each provider only the first credential whose variable is set.
version: 1
description: opencode, with a key of Anthropic's, OpenAI's or Google's.

credentials:
  opencode-anthropic:
    hosts: api.anthropic.com
    source: {env: ANTHROPIC_API_KEY}
    inject: {header: x-api-key}
    placeholder: {env: ANTHROPIC_API_KEY}
  opencode-openai:
    hosts: api.openai.com
    source: {env: OPENAI_API_KEY}
    placeholder: {env: OPENAI_API_KEY}
  opencode-google:
    hosts: generativelanguage.googleapis.com
    source: {env: GOOGLE_GENERATIVE_AI_API_KEY}
    inject: {header: x-goog-api-key}
    placeholder: {env: GOOGLE_GENERATIVE_AI_API_KEY}
  opencode-gemini:
    hosts: generativelanguage.googleapis.com
    source: {env: GEMINI_API_KEY}
    inject: {header: x-goog-api-key}
    placeholder: {env: GOOGLE_GENERATIVE_AI_API_KEY}

include:
  - {use: "preset:anthropic", with: {credential: opencode-anthropic}}
  - {use: "preset:openai", with: {credential: opencode-openai}}
  - {use: "preset:gemini", with: {credential: opencode-google}}
  - {use: "preset:gemini", with: {credential: opencode-gemini}}

allow:
  - name: model-catalog
    hosts: models.opencode.ai
    methods: GET
    has_body: false
    paths: /api.json
    query: {"*": []}
  # Its search tools download ripgrep, if the system has none.
  - name: ripgrep
    hosts: github.com
    methods: GET
    has_body: false
    paths: /BurntSushi/ripgrep/releases/download/*/*
    query: {"*": []}
  - name: ripgrep-file
    hosts: release-assets.githubusercontent.com
    methods: GET
    has_body: false
    paths: /github-production-release-asset/53631945/*

sandbox:
  set_env: {OPENCODE_DISABLE_AUTOUPDATE: "1"}

tests:
  - name: calls Anthropic's model
    request: POST https://api.anthropic.com/v1/messages
    body: {model: m, messages: [{role: user, content: Hello}]}
    expect: allow
    credential: opencode-anthropic
  - name: lists models
    request: GET https://models.opencode.ai/api.json
    expect: allow
  - name: no other release
    request: GET https://github.com/acme/tool/releases/download/1/tool.tar.gz
    expect: deny
  - name: no shared session
    request: POST https://opncd.ai/api/share
    expect: deny
