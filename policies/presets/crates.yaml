version: 1
description: Reads a sparse Cargo index and downloads crates. No publishing, yanking or search.

params:
  host: {pattern: &host "(https?://)?[A-Za-z0-9.-]+(:[0-9]+)?"}
  prefix: {pattern: &prefix "(/[A-Za-z0-9._~+@-]+)*", default: ""}  # where config.json is
  files_host: {pattern: *host, default: "${host}"}  # these two are `dl` in config.json
  files_prefix: {pattern: *prefix, default: "${prefix}"}
  credential: {pattern: "[A-Za-z0-9._-]*", default: ""}
  private: {pattern: "[0-9A-Fa-f.:/]*", default: ""}

allow:
  - name: index
    hosts: "${host}"
    methods: GET
    has_body: false
    paths: ["${prefix}/config.json", "${prefix}/1/*", "${prefix}/2/*", "${prefix}/*/*/*"]
    query: {"*": []}
    # Three segments could also be /api/v1/me. An index's directories have two characters at most.
    when: request.path.matches("/(config[.]json|([12]|3/[a-z]|[a-z0-9_-]{2}/[a-z0-9_-]{2})/[a-z0-9_-]+)$")
    credential: "${credential}"
    private: "${private}"
  - name: files-elsewhere
    hosts: "${files_host}"
    unless: {hosts: "${host}"}
    methods: GET
    has_body: false
    paths: &files ["${files_prefix}/**/*/*/download", "${files_prefix}/**/*.crate"]
    private: "${private}"
  - name: files
    hosts: "${host}"
    methods: GET
    has_body: false
    paths: *files
    credential: "${credential}"
    private: "${private}"

tests:
  - name: reads the configuration
    params: &plain {host: packages.example.com}
    request: GET https://packages.example.com/config.json
    expect: allow
  - name: reads a crate's versions
    params: *plain
    request: GET https://packages.example.com/se/rd/serde_json
    expect: allow
  - name: reads a three-letter crate's versions
    params: *plain
    request: GET https://packages.example.com/3/s/syn
    expect: allow
  - name: reads a two-letter crate's versions
    params: *plain
    request: GET https://packages.example.com/2/cc
    expect: allow
  - name: downloads a crate
    params: *plain
    request: GET https://packages.example.com/api/v1/crates/syn/2.0.0/download
    expect: allow
  - name: downloads from the files host
    params: {host: packages.example.com, files_host: files.example.com}
    request: GET https://files.example.com/crates/syn/syn-2.0.0.crate
    expect: allow
  - name: no other repository
    params: {host: packages.example.com, prefix: /repository/cargo}
    request: GET https://packages.example.com/repository/secret/syn/2.0.0/download
    expect: deny
  - name: no publishing
    params: *plain
    request: PUT https://packages.example.com/api/v1/crates/new
    expect: deny
  - name: no yanking
    params: *plain
    request: DELETE https://packages.example.com/api/v1/crates/syn/2.0.0/yank
    expect: deny
  - name: no account
    params: *plain
    request: GET https://packages.example.com/api/v1/me
    expect: deny
  - name: no login
    params: *plain
    request: GET https://packages.example.com/me
    expect: deny
  - name: no query
    params: *plain
    request: GET https://packages.example.com/2/cc?write=true
    expect: deny
  - name: no other repository's index
    params: {host: packages.example.com, prefix: /repository/cargo}
    request: GET https://packages.example.com/repository/secret/se/rd/serde
    expect: deny
