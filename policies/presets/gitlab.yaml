# GraphQL stays closed, since no rule confines it to one project. So do notes, which run quick actions.
version: 1
description: Reads one GitLab project, pushes to agent/** and opens draft merge requests from there.

params:
  owner: {pattern: &path "[A-Za-z0-9._-]+(/[A-Za-z0-9._-]+)*"}  # the group, with any subgroups
  repo: {pattern: "[A-Za-z0-9._-]+"}  # its name alone, without the owner
  # As the API names the project. One in a subgroup has to give it.
  project_id: {pattern: "[0-9]+|[A-Za-z0-9._-]+(%2F[A-Za-z0-9._-]+)+", default: "${owner}%2F${repo}"}
  branch_prefix: {pattern: *path, default: agent}
  host: {pattern: "(https?://)?[A-Za-z0-9.-]+(:[0-9]+)?", default: gitlab.com}
  credential: {pattern: "[A-Za-z0-9._-]*", default: ""}
  git_credential: {pattern: "[A-Za-z0-9._-]*", default: "${credential}"}
  private: {pattern: "[0-9A-Fa-f.:/]*", default: ""}

allow:
  - name: push
    hosts: "${host}"
    git: {repos: "${owner}/${repo}", push: "refs/heads/${branch_prefix}/**"}
    unless: {methods: GET, has_body: true}
    credential: "${git_credential}"
    private: "${private}"
  # Not the project itself, which shows a maintainer its runners' token, nor a pipeline's variables.
  - name: read
    hosts: "${host}"
    methods: GET
    has_body: false
    paths:
      - "/api/v4/projects/${project_id}/issues/**"
      - "/api/v4/projects/${project_id}/jobs"
      - "/api/v4/projects/${project_id}/jobs/*"
      - "/api/v4/projects/${project_id}/jobs/*/trace"
      - "/api/v4/projects/${project_id}/merge_requests/**"
      - "/api/v4/projects/${project_id}/pipelines"
      - "/api/v4/projects/${project_id}/pipelines/*"
      - "/api/v4/projects/${project_id}/pipelines/*/jobs"
      - "/api/v4/projects/${project_id}/repository/**"
      # A client starts with the path, and goes on with the number that the answers hold.
      - "/api/v4/projects/${owner}%2F${repo}/issues/**"
      - "/api/v4/projects/${owner}%2F${repo}/jobs"
      - "/api/v4/projects/${owner}%2F${repo}/jobs/*"
      - "/api/v4/projects/${owner}%2F${repo}/jobs/*/trace"
      - "/api/v4/projects/${owner}%2F${repo}/merge_requests/**"
      - "/api/v4/projects/${owner}%2F${repo}/pipelines"
      - "/api/v4/projects/${owner}%2F${repo}/pipelines/*"
      - "/api/v4/projects/${owner}%2F${repo}/pipelines/*/jobs"
      - "/api/v4/projects/${owner}%2F${repo}/repository/**"
    unless:
      - {query: {from_project_id: "*"}}
      - {query: {sudo: "*"}}
      - {headers: {Sudo: "*"}}
    credential: "${credential}"
    private: "${private}"
  - name: open
    hosts: "${host}"
    methods: POST
    paths:
      - "/api/v4/projects/${project_id}/merge_requests"
      - "/api/v4/projects/${owner}%2F${repo}/merge_requests"
    query: {"*": []}
    unless: {headers: {Sudo: "*"}}
    # The title makes it a draft. A line that starts with / is a quick action, such as /merge.
    when: >-
      request.json.all(key, key in ["title", "description", "source_branch", "target_branch",
        "remove_source_branch", "squash"])
      && request.json.source_branch.startsWith(params.branch_prefix + "/")
      && request.json.title.startsWith("Draft:")
      && !(has(request.json.description) && request.json.description.matches("(?m)^[[:space:]]*/"))
    record: [json.title, json.source_branch, json.target_branch]
    credential: "${credential}"
    private: "${private}"

tests:
  - name: clones from a subgroup
    params: &nested {owner: acme/web, repo: shop, project_id: "42"}
    request: GET https://gitlab.com/acme/web/shop.git/info/refs?service=git-upload-pack
    expect: allow
  - name: reads by the project's number
    params: *nested
    request: GET https://gitlab.com/api/v4/projects/42/jobs/7/trace
    expect: allow
  - name: reads a file
    params: &shop {owner: acme, repo: shop}
    request: GET https://gitlab.com/api/v4/projects/acme%2Fshop/repository/files/src%2Fa.py/raw?ref=main
    expect: allow
  - name: pushes to its own branch
    params: *shop
    request: POST https://gitlab.com/acme/shop.git
    push: refs/heads/agent/fix
    expect: allow
  - name: opens a draft
    params: *shop
    request: &open POST https://gitlab.com/api/v4/projects/acme%2Fshop/merge_requests
    body: {title: "Draft: Fix", description: See src/a.py, source_branch: agent/fix, target_branch: main}
    expect: allow
  - name: no merge request that is ready
    params: *shop
    request: *open
    body: {title: Fix, source_branch: agent/fix, target_branch: main}
    expect: deny
  - name: no quick action
    params: *shop
    request: *open
    body: {title: "Draft: Fix", description: "Done.\n/ready", source_branch: agent/fix, target_branch: main}
    expect: deny
  - name: no merge request into another project
    params: *shop
    request: *open
    body: {title: "Draft: Fix", source_branch: agent/fix, target_branch: main, target_project_id: 1}
    expect: deny
  - name: no push to main
    params: *shop
    request: POST https://gitlab.com/acme/shop.git
    push: refs/heads/main
    expect: deny
  - name: no merge
    params: *shop
    request: PUT https://gitlab.com/api/v4/projects/acme%2Fshop/merge_requests/7/merge
    expect: deny
  - name: no other project
    params: *shop
    request: GET https://gitlab.com/api/v4/projects/acme%2Fpayroll/issues
    expect: deny
  - name: no comparing with another project
    params: *shop
    request: GET https://gitlab.com/api/v4/projects/acme%2Fshop/repository/compare?from_project_id=1
    expect: deny
  - name: no acting as another user
    params: *shop
    request: GET https://gitlab.com/api/v4/projects/acme%2Fshop/issues
    headers: {Sudo: root}
    expect: deny
  - name: no variables
    params: *shop
    request: GET https://gitlab.com/api/v4/projects/acme%2Fshop/pipelines/7/variables
    expect: deny
  - name: no new token
    params: *shop
    request: POST https://gitlab.com/api/v4/personal_access_tokens/self/rotate
    expect: deny
  - name: no login
    params: *shop
    request: POST https://gitlab.com/oauth/token
    expect: deny
  - name: no fields in the query
    params: *shop
    request: POST https://gitlab.com/api/v4/projects/acme%2Fshop/merge_requests?target_project_id=1
    body: {title: "Draft: Fix", source_branch: agent/fix, target_branch: main}
    expect: deny
  - name: no merge request as another user
    params: *shop
    request: *open
    headers: {Sudo: root}
    body: {title: "Draft: Fix", source_branch: agent/fix, target_branch: main}
    expect: deny
  - name: lists jobs by the project's path beside its number
    params: {owner: acme, repo: shop, project_id: "42"}
    request: GET https://gitlab.com/api/v4/projects/acme%2Fshop/jobs
    expect: allow
