# GraphQL stays closed: a query names its repositories in its arguments and can walk from any node
# to any other, so no rule confines it to one.
version: 1
description: Clones one GitHub repository, and reads its code, issues, pull requests and checks.

params:
  owner: {pattern: "[A-Za-z0-9._-]+"}
  repo: {pattern: "[A-Za-z0-9._-]+", wildcard: true}  # its name alone, or * for all of the owner's
  repo_id: {pattern: "[0-9]+", default: "0"}  # no repository has the number 0
  host: {pattern: &host "(https?://)?[A-Za-z0-9.-]+(:[0-9]+)?", default: github.com}
  api_host: {pattern: *host, default: api.github.com}
  api_prefix: {pattern: "(/[A-Za-z0-9._~+@-]+)*", default: ""}  # /api/v3 on Enterprise Server
  credential: {pattern: "[A-Za-z0-9._-]*", default: ""}
  git_credential: {pattern: "[A-Za-z0-9._-]*", default: "${credential}"}
  private: {pattern: "[0-9A-Fa-f.:/]*", default: ""}
  private_v6: {pattern: "[0-9A-Fa-f:/]*", default: ""}  # for a host with both kinds of address

allow:
  - name: fetch
    hosts: "${host}"
    git: {repos: "${owner}/${repo}"}
    ignore_case: true
    unless: {methods: GET, has_body: true}
    credential: "${git_credential}"
    private: ["${private}", "${private_v6}"]
  # Listed one by one, since hooks, keys, variables and leaked secrets are under /repos too.
  - name: read
    hosts: "${api_host}"
    methods: GET
    has_body: false
    paths:
      - "${api_prefix}/repos/${owner}/${repo}"
      - "${api_prefix}/repos/${owner}/${repo}/actions/jobs/**"
      - "${api_prefix}/repos/${owner}/${repo}/actions/runs/**"
      - "${api_prefix}/repos/${owner}/${repo}/actions/workflows/**"
      - "${api_prefix}/repos/${owner}/${repo}/branches/**"
      - "${api_prefix}/repos/${owner}/${repo}/check-runs/**"
      - "${api_prefix}/repos/${owner}/${repo}/check-suites/**"
      - "${api_prefix}/repos/${owner}/${repo}/commits/**"
      - "${api_prefix}/repos/${owner}/${repo}/compare/**"
      - "${api_prefix}/repos/${owner}/${repo}/contents/**"
      - "${api_prefix}/repos/${owner}/${repo}/git/**"
      - "${api_prefix}/repos/${owner}/${repo}/issues/**"
      - "${api_prefix}/repos/${owner}/${repo}/labels/**"
      - "${api_prefix}/repos/${owner}/${repo}/pulls/**"
      - "${api_prefix}/repos/${owner}/${repo}/readme/**"
      - "${api_prefix}/repos/${owner}/${repo}/releases/**"
      - "${api_prefix}/repos/${owner}/${repo}/tags"
    ignore_case: true
    unless: {paths: "${api_prefix}/repos/*/*/branches/*/**/protection/**"}
    # Where `repo` is *, %2F in its place could spell any of the paths that are left out.
    when: request.path.matches("(?i)^${api_prefix}/repos/[^/]+/[a-z0-9._-]+(/|$)")
    credential: "${credential}"
    private: ["${private}", "${private_v6}"]
  # A Link header names the repository by its number.
  - name: next-page
    hosts: "${api_host}"
    methods: GET
    has_body: false
    paths:
      - "${api_prefix}/repositories/${repo_id}/actions/runs/**"
      - "${api_prefix}/repositories/${repo_id}/actions/workflows/**"
      - "${api_prefix}/repositories/${repo_id}/branches"
      - "${api_prefix}/repositories/${repo_id}/check-runs/**"
      - "${api_prefix}/repositories/${repo_id}/check-suites/**"
      - "${api_prefix}/repositories/${repo_id}/commits/**"
      - "${api_prefix}/repositories/${repo_id}/compare/**"
      - "${api_prefix}/repositories/${repo_id}/issues/**"
      - "${api_prefix}/repositories/${repo_id}/labels/**"
      - "${api_prefix}/repositories/${repo_id}/pulls/**"
      - "${api_prefix}/repositories/${repo_id}/releases/**"
      - "${api_prefix}/repositories/${repo_id}/tags"
    credential: "${credential}"
    private: ["${private}", "${private_v6}"]

tests:
  - name: clones
    params: &shop {owner: acme, repo: shop}
    request: GET https://github.com/acme/shop.git/info/refs?service=git-upload-pack
    expect: allow
  - name: reads a pull request
    params: *shop
    request: GET https://api.github.com/repos/acme/shop/pulls/7/files?per_page=100
    expect: allow
  - name: reads from Enterprise Server
    params: {owner: acme, repo: shop, api_host: git.example.com, api_prefix: /api/v3}
    request: GET https://git.example.com/api/v3/repos/acme/shop/issues
    expect: allow
  - name: no push
    params: *shop
    request: GET https://github.com/acme/shop.git/info/refs?service=git-receive-pack
    expect: deny
  - name: no comment
    params: *shop
    request: POST https://api.github.com/repos/acme/shop/issues/7/comments
    expect: deny
  - name: no clone of another repository
    params: *shop
    request: GET https://github.com/acme/shop-secrets.git/info/refs?service=git-upload-pack
    expect: deny
  - name: no reading of another repository
    params: *shop
    request: GET https://api.github.com/repos/acme/payroll/issues
    expect: deny
  - name: no leaked secrets
    params: *shop
    request: GET https://api.github.com/repos/acme/shop/secret-scanning/alerts
    expect: deny
  - name: no hooks
    params: *shop
    request: GET https://api.github.com/repos/acme/shop/hooks
    expect: deny
  - name: no account keys
    params: *shop
    request: GET https://api.github.com/user/keys
    expect: deny
  - name: no login
    params: *shop
    request: POST https://github.com/login/device/code
    expect: deny
  - name: no GraphQL
    params: *shop
    request: POST https://api.github.com/graphql
    body: {query: "{viewer {login}}"}
    expect: deny
  - name: reads a branch that has a slash
    params: *shop
    request: GET https://api.github.com/repos/acme/shop/branches/agent/fix
    expect: allow
  - name: no branch protection
    params: *shop
    request: GET https://api.github.com/repos/acme/shop/branches/agent/fix/protection
    expect: deny
  - name: reads in another letter case
    params: *shop
    request: GET https://api.github.com/repos/Acme/Shop/issues
    expect: allow
  - name: clones in another letter case
    params: {owner: ACME, repo: shop}
    request: GET https://github.com/Acme/Shop.git/info/refs?service=git-upload-pack
    expect: allow
  - name: reads any repository of the owner
    params: &all {owner: acme, repo: "*"}
    request: GET https://api.github.com/repos/acme/payroll/issues
    expect: allow
  - name: clones any repository of the owner
    params: *all
    request: GET https://github.com/acme/payroll.git/info/refs?service=git-upload-pack
    expect: allow
  - name: no repository of another owner
    params: *all
    request: GET https://api.github.com/repos/acme-corp/shop/issues
    expect: deny
  - name: no hooks in the place of a repository's name
    params: *all
    request: GET https://api.github.com/repos/acme/shop%2Fhooks
    expect: deny
  - name: follows a link to the next page
    params: &numbered {owner: acme, repo: shop, repo_id: "42"}
    request: GET https://api.github.com/repositories/42/issues?page=2
    expect: allow
  - name: no page of another repository
    params: *numbered
    request: GET https://api.github.com/repositories/43/issues?page=2
    expect: deny
