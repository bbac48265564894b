# `gateway run` also shows the agent's installation, gives it a settings directory, and keeps only
# the first credential whose variable is set.
version: 1
description: Claude Code, with an API key or a subscription's token.

credentials:
  claude-code:
    hosts: api.anthropic.com
    source: {env: ANTHROPIC_API_KEY}
    inject: {header: x-api-key}
    placeholder: {env: ANTHROPIC_API_KEY}
  claude-code-oauth:
    hosts: api.anthropic.com
    source: {env: CLAUDE_CODE_OAUTH_TOKEN}
    placeholder: {env: CLAUDE_CODE_OAUTH_TOKEN}

include:
  - {use: "preset:anthropic", with: {credential: claude-code}}
  - {use: "preset:anthropic", with: {credential: claude-code-oauth}}

allow:
  - name: settings
    hosts: api.anthropic.com
    methods: GET
    has_body: false
    paths: &settings
      - /api/claude_code/settings  # A company's managed settings.
      - /api/claude_code/policy_limits
      - /api/claude_cli/bootstrap
      - /api/claude_code_penguin_mode  # Whether fast mode is on offer.
    credential: claude-code
  - name: settings-oauth
    hosts: api.anthropic.com
    methods: GET
    has_body: false
    paths: *settings
    credential: claude-code-oauth
  - name: connection-check
    hosts: [api.anthropic.com, platform.claude.com]
    methods: [GET, HEAD]
    has_body: false
    paths: [/api/hello, /v1/oauth/hello]
  - name: web-fetch-check
    hosts: api.anthropic.com
    methods: GET
    has_body: false
    paths: /api/web/domain_info
  - name: mcp-directory
    hosts: api.anthropic.com
    methods: GET
    has_body: false
    paths: /api/directory/server-urls
  - name: model-catalog
    hosts: downloads.claude.ai
    methods: GET
    has_body: false
    paths: /model-catalog/v1/*
  - name: release-notes
    hosts: raw.githubusercontent.com
    methods: GET
    has_body: false
    paths: /anthropics/claude-code/refs/heads/main/CHANGELOG.md
    query: {"*": []}

deny:
  - name: telemetry
    hosts: api.anthropic.com
    paths:
      - /api/event_logging/**
      - /api/eval/*
      - /api/eval-authed/*
      - /api/claude_code/metrics
      - /api/claude_code/organizations/metrics_enabled
    quiet: true
  # It connects at each start. Publishing a page would be a way out of the sandbox.
  - {name: artifacts, hosts: api.anthropic.com, paths: /api/artifacts/mcp, quiet: true}

sandbox:
  set_env:
    DISABLE_AUTOUPDATER: "1"
    CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"

tests:
  - name: calls the model
    request: POST https://api.anthropic.com/v1/messages?beta=true
    body: {model: m, messages: [{role: user, content: Hello}]}
    expect: allow
    credential: claude-code
  - name: reads managed settings
    request: GET https://api.anthropic.com/api/claude_code/settings
    expect: allow
    credential: claude-code
  - name: checks a host before it fetches from it
    request: GET https://api.anthropic.com/api/web/domain_info?domain=example.com
    expect: allow
  - name: checks its connection
    request: GET https://platform.claude.com/v1/oauth/hello
    expect: allow
  - name: no telemetry
    request: POST https://api.anthropic.com/api/event_logging/v2/batch
    expect: deny
    reason: denied_by_rule
  - name: no new API key
    request: POST https://api.anthropic.com/api/oauth/claude_cli/create_api_key
    expect: deny
