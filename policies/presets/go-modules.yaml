# A public proxy or checksum database fetches a module that it has not seen from the host in the
# module's path. So that path can carry data out. Prefer a proxy that serves a fixed set.
version: 1
description: Downloads Go modules from a proxy, and verifies them with the checksum database.

params:
  host: {pattern: &host "(https?://)?[A-Za-z0-9.-]+(:[0-9]+)?"}
  prefix: {pattern: &prefix "(/[A-Za-z0-9._~+@-]+)*", default: ""}
  checksum_host: {pattern: *host, default: "${host}"}  # needed if the proxy does not relay it
  files_host: {pattern: *host, default: "${host}"}
  files_prefix: {pattern: *prefix, default: "${prefix}"}
  credential: {pattern: "[A-Za-z0-9._-]*", default: ""}
  private: {pattern: "[0-9A-Fa-f.:/]*", default: ""}

allow:
  - name: modules
    hosts: "${host}"
    methods: GET
    has_body: false
    paths:
      - "${prefix}/*/**/@v/list"
      - "${prefix}/*/**/@v/*.info"
      - "${prefix}/*/**/@v/*.mod"
      - "${prefix}/*/**/@v/*.zip"
      - "${prefix}/*/**/@latest"
      - "${prefix}/sumdb/*/supported"
      - "${prefix}/sumdb/*/latest"
      - "${prefix}/sumdb/*/lookup/**"
      - "${prefix}/sumdb/*/tile/**"
    query: {"*": []}
    credential: "${credential}"
    private: "${private}"
  - name: checksums-elsewhere
    hosts: "${checksum_host}"
    unless: {hosts: "${host}"}
    methods: GET
    has_body: false
    paths: [/latest, "/lookup/**", "/tile/**"]
    query: {"*": []}
    private: "${private}"
  - name: files-elsewhere
    hosts: "${files_host}"
    unless: {hosts: "${host}"}
    methods: GET
    has_body: false
    paths: "${files_prefix}/**/*.zip"
    private: "${private}"

tests:
  - name: lists versions
    params: &plain {host: packages.example.com}
    request: GET https://packages.example.com/example.org/!acme/shop/@v/list
    expect: allow
  - name: downloads a module
    params: *plain
    request: GET https://packages.example.com/example.org/shop/v2/@v/v2.0.1.zip
    expect: allow
  - name: verifies through the proxy
    params: *plain
    request: GET https://packages.example.com/sumdb/sums.example.com/tile/8/0/x001/234.p/5
    expect: allow
  - name: verifies with the database itself
    params: {host: packages.example.com, checksum_host: sums.example.com}
    request: GET https://sums.example.com/lookup/example.org/shop@v1.0.0
    expect: allow
  - name: follows a module to the files host
    params: &stored {host: packages.example.com, files_host: files.example.com, files_prefix: /go}
    request: GET https://files.example.com/go/abc.zip?signature=1
    expect: allow
  - name: no other bucket
    params: *stored
    request: GET https://files.example.com/theirs/abc.zip
    expect: deny
  - name: no other repository
    params: {host: packages.example.com, prefix: /repository/go}
    request: GET https://packages.example.com/repository/secret/example.org/a/@v/list
    expect: deny
  - name: no publishing
    params: *plain
    request: PUT https://packages.example.com/example.org/shop/@v/v1.0.0.zip
    expect: deny
  - name: no tokens
    params: *plain
    request: GET https://packages.example.com/api/security/token
    expect: deny
  - name: no fetching from the module's own host
    params: *plain
    request: GET https://example.org/shop?go-get=1
    expect: deny
  - name: no query
    params: *plain
    request: GET https://packages.example.com/example.org/shop/@v/list?write=true
    expect: deny
