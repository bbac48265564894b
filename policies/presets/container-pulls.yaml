version: 1
description: Pulls images under one namespace from an OCI registry. No push, login or catalogue.

params:
  host: {pattern: &host "(https?://)?[A-Za-z0-9.-]+(:[0-9]+)?"}
  namespace: {pattern: "[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*"}  # or a single repository
  token_host: {pattern: *host, default: "${host}"}  # these two are the realm in the registry's 401
  token_path: {pattern: "(/[A-Za-z0-9._~+@-]+)+/?", default: /token}
  files_host: {pattern: *host, default: "${host}"}  # where blobs are redirected to
  files_prefix: {pattern: &prefix "(/[A-Za-z0-9._~+@-]+)*", default: ""}
  second_files_host: {pattern: *host, default: "${host}"}
  second_files_prefix: {pattern: *prefix, default: "${files_prefix}"}
  credential: {pattern: "[A-Za-z0-9._-]*", default: ""}  # for a registry that needs no token
  token_credential: {pattern: "[A-Za-z0-9._-]*", default: ""}
  private: {pattern: "[0-9A-Fa-f.:/]*", default: ""}

allow:
  - name: token
    hosts: "${token_host}"
    methods: GET
    has_body: false
    paths: ["${token_path}", "${token_path}/"]
    # No other key, so no offline_token, which asks for a refresh token.
    query:
      service: "*"
      # Amazon ECR Public's challenge names the scope `aws`, and clients repeat it.
      scope: ["repository:${namespace}:pull", "repository:${namespace}/*:pull", aws]
      "*": []
    # One value can hold several scopes, and the * above would span them.
    unless: {query: {scope: ["*:*:*:*", "* *"]}}
    credential: "${token_credential}"
    private: "${private}"
  # The client has to present the token that it got above.
  - name: pull-with-token
    hosts: "${host}"
    methods: GET
    has_body: false
    headers: {Authorization: ["Bearer *", "bearer *"]}
    paths: &pulls
      - /v2/
      - "/v2/${namespace}/**/manifests/*"
      - "/v2/${namespace}/**/blobs/sha256:*"
      - "/v2/${namespace}/**/referrers/sha256:*"
      - "/v2/${namespace}/**/tags/list"
    anonymous: false
    credential: "${credential}"
    private: "${private}"
  - name: pull
    hosts: "${host}"
    methods: GET
    has_body: false
    paths: *pulls
    unless: {headers: {Authorization: "Basic *"}}
    credential: "${credential}"
    private: "${private}"
  - name: files-elsewhere
    hosts: "${files_host}"
    unless: [{hosts: "${host}"}, {hosts: "${token_host}"}]
    methods: GET
    has_body: false
    paths: "${files_prefix}/**"
    private: "${private}"
  - name: second-files-elsewhere
    hosts: "${second_files_host}"
    unless: [{hosts: "${host}"}, {hosts: "${token_host}"}]
    methods: GET
    has_body: false
    paths: "${second_files_prefix}/**"
    private: "${private}"
  # Google's Artifact Registry redirects a blob to a signed path on its own host.
  - name: files
    hosts: "${host}"
    methods: GET
    has_body: false
    paths: /artifacts-downloads/namespaces/*/repositories/*/downloads/*
    private: "${private}"

tests:
  - name: asks how to authenticate
    params: &plain {host: images.example.com, namespace: acme}
    request: GET https://images.example.com/v2/
    expect: allow
  - name: gets a pull token
    params: *plain
    request: GET https://images.example.com/token?scope=repository%3Aacme%2Fshop%3Apull&service=images
    expect: allow
  - name: reads a manifest with it
    params: *plain
    request: HEAD https://images.example.com/v2/acme/shop/manifests/latest
    headers: {Authorization: Bearer abc}
    expect: allow
  - name: reads a blob
    params: *plain
    request: GET https://images.example.com/v2/acme/shop/blobs/sha256:ab12
    expect: allow
  - name: follows a blob to the files host
    params: &stored {host: images.example.com, namespace: acme, files_host: files.example.com, files_prefix: /ours}
    request: GET https://files.example.com/ours/blobs/sha256/ab/ab12/data?signature=1
    expect: allow
  - name: no push token
    params: *plain
    request: GET https://images.example.com/token?service=images&scope=repository:acme/shop:pull,push
    expect: deny
  - name: no push token in a second scope
    params: *plain
    request: GET https://images.example.com/token?service=images&scope=repository:acme/a:pull&scope=repository:acme/a:push
    expect: deny
  - name: no push token within one scope
    params: *plain
    request: GET https://images.example.com/token?service=images&scope=repository:acme/a:push+repository:acme/b:pull
    expect: deny
  - name: no refresh token
    params: *plain
    request: GET https://images.example.com/token?service=images&scope=repository:acme/a:pull&offline_token=true
    expect: deny
  - name: no login
    params: *plain
    request: GET https://images.example.com/token?service=images&account=me
    expect: deny
  - name: no login at the registry
    params: *plain
    request: GET https://images.example.com/v2/
    headers: {Authorization: Basic bWU6bWluZQ==}
    expect: deny
  - name: no push
    params: *plain
    request: POST https://images.example.com/v2/acme/shop/blobs/uploads/
    expect: deny
  - name: no other namespace
    params: *plain
    request: GET https://images.example.com/v2/acme-secret/shop/manifests/latest
    expect: deny
  - name: no catalogue
    params: *plain
    request: GET https://images.example.com/v2/_catalog
    expect: deny
  - name: no other bucket
    params: *stored
    request: GET https://files.example.com/theirs/data
    expect: deny
  - name: gets a token for the scope aws
    params: *plain
    request: GET https://images.example.com/token/?scope=aws&scope=repository:acme/a:pull&service=images
    expect: allow
  - name: no push token beside the scope aws
    params: *plain
    request: GET https://images.example.com/token/?scope=aws&scope=repository:acme/a:push&service=images
    expect: deny
  - name: follows a blob on the registry's own host
    params: *plain
    request: GET https://images.example.com/artifacts-downloads/namespaces/acme/repositories/shop/downloads/AB12==
    expect: allow
  - name: follows a blob to a second files host
    params: {host: images.example.com, namespace: acme, files_host: a.example.com, second_files_host: b.example.com, second_files_prefix: /blobs}
    request: GET https://b.example.com/blobs/ab12?signature=1
    expect: allow
