# The rules are written out here. The presets for GitHub and Anthropic are tighter: this policy lets
# the agent read all of /repos/OWNER/REPO, and use the tools that run on the model's side.
version: 1
name: pr-repair
description: Repairs one repository's failing pull requests.
include:
  - ./company.yaml
  - {use: "preset:python-index", with: {host: packages.example.com}}

params:
  owner: {}
  repo: {}

credentials:
  github-api:
    hosts: [api.github.com]
    source:
      github_app:
        app_id: "12345"
        private_key: {vault: {mount: secret, path: agents/github, key: pem}}
        owner: "${owner}"
        repositories: ["${repo}"]
        permissions: {contents: read, pull_requests: write}
    placeholder: {env: [GH_TOKEN, GITHUB_TOKEN]}
  github-git:
    hosts: [github.com]
    source: {file: /run/secrets/github}
    inject: {basic: x-access-token}
  model:
    hosts: [api.anthropic.com]
    source: {env: ANTHROPIC_API_KEY}
    inject: {header: x-api-key}
    placeholder: {env: ANTHROPIC_API_KEY}

allow:
  - name: clone-and-push
    hosts: [github.com]
    git:
      repos: ["${owner}/${repo}"]
      push: ["refs/heads/agent/**"]
    credential: github-git
  - name: read-repository
    hosts: [api.github.com]
    methods: [GET]
    paths: ["/repos/${owner}/${repo}/**"]
    credential: github-api
  - name: open-pull-request
    hosts: [api.github.com]
    methods: [POST]
    paths: ["/repos/${owner}/${repo}/pulls"]
    credential: github-api
    narrow: {set: {json.draft: true}}
    record: [json.title, json.head]
    once: 1h
  - name: model
    hosts: [api.anthropic.com]
    methods: [POST]
    paths: [/v1/messages]
    model: {names: ["claude-*"]}
    credential: model
    narrow: {max: {json.max_tokens: 8192}}
    limits: {rate: 60/min}

require_approval:
  - name: github-writes
    hosts: [api.github.com]
    unless: {methods: [GET]}
    wait: 5m

deny:
  - name: no-repo-secrets
    hosts: [api.github.com]
    paths: ["/repos/*/*/actions/secrets/**"]
    message: Repository secrets are off limits.

limits: {requests: 20000, upload: 2GiB}

sandbox:
  read: [/opt/toolchains]
  write: ["."]
  memory: 4GiB
  timeout: 30m

tests:
  - name: cannot delete the repository
    params: &shop {owner: acme, repo: shop}
    request: DELETE https://api.github.com/repos/acme/shop
    expect: deny
  - name: cannot list its secrets
    params: *shop
    request: GET https://api.github.com/repos/acme/shop/actions/secrets
    expect: deny
    rule: no-repo-secrets
  - name: opens a draft pull request once a person agrees
    params: *shop
    request: POST https://api.github.com/repos/acme/shop/pulls
    body: {title: Fix the build, head: agent/fix, base: main}
    expect: require_approval
    sends: {json.draft: true}
    rule: github-writes
  - name: reads pull requests without asking
    params: *shop
    request: GET https://api.github.com/repos/acme/shop/pulls
    expect: allow
  - name: asks the model
    params: *shop
    request: POST https://api.anthropic.com/v1/messages
    body: {model: claude-example, max_tokens: 64, messages: []}
    expect: allow
    credential: model
  - name: installs a package
    params: *shop
    request: GET https://packages.example.com/simple/pytest/
    expect: allow
  - name: cannot push to main
    params: *shop
    request: POST https://github.com/acme/shop.git
    push: refs/heads/main
    expect: deny
