version: 1
description: Installs from a Python package index (PEP 503, 658 and 691). No upload.

params:
  host: {pattern: &host "(https?://)?[A-Za-z0-9.-]+(:[0-9]+)?"}
  prefix: {pattern: &prefix "(/[A-Za-z0-9._~+@-]+)*", default: ""}  # the index's path, less any /simple
  files_host: {pattern: *host, default: "${host}"}
  files_prefix: {pattern: *prefix, default: "${prefix}"}
  credential: {pattern: "[A-Za-z0-9._-]*", default: ""}
  private: {pattern: "[0-9A-Fa-f.:/]*", default: ""}
  private_v6: {pattern: "[0-9A-Fa-f:/]*", default: ""}  # for a host with both kinds of address

allow:
  - name: index
    hosts: "${host}"
    methods: GET
    has_body: false
    paths:
      - "${prefix}/simple/*/"
      - "${prefix}/simple/*"
      - "${prefix}/pypi/*/json"  # Poetry reads these two
      - "${prefix}/pypi/*/*/json"
    query: {"*": []}
    credential: "${credential}"
    private: ["${private}", "${private_v6}"]
  - name: index-without-simple
    hosts: "${host}"
    methods: GET
    has_body: false
    paths: "${prefix}/*/"
    query: {"*": []}
    # With %2F, one segment can spell a deeper path.
    unless: {paths: "${prefix}/*/*/*/**"}
    credential: "${credential}"
    private: ["${private}", "${private_v6}"]
  # Links to files may be signed, so these two take any query.
  - name: files-elsewhere
    hosts: "${files_host}"
    unless: {hosts: "${host}"}
    methods: GET
    has_body: false
    paths: &files
      - "${files_prefix}/**/*.whl"
      - "${files_prefix}/**/*.tar.gz"
      - "${files_prefix}/**/*.tar.bz2"
      - "${files_prefix}/**/*.zip"
      - "${files_prefix}/**/*.metadata"
    private: ["${private}", "${private_v6}"]
  - name: files
    hosts: "${host}"
    methods: GET
    has_body: false
    paths: *files
    credential: "${credential}"
    private: ["${private}", "${private_v6}"]

tests:
  - name: lists a project's files
    params: &plain {host: packages.example.com}
    request: GET https://packages.example.com/simple/requests/
    expect: allow
  - name: downloads a wheel
    params: *plain
    request: GET https://packages.example.com/packages/ab/cd/six-1.0-py3-none-any.whl
    expect: allow
  - name: reads a wheel's metadata from the files host
    params: {host: packages.example.com, files_host: files.example.com}
    request: GET https://files.example.com/packages/ab/cd/six-1.0-py3-none-any.whl.metadata
    expect: allow
  - name: lists a project under a prefix
    params: &prefixed {host: packages.example.com, prefix: /repository/python}
    request: GET https://packages.example.com/repository/python/simple/six/
    expect: allow
  - name: no other repository
    params: *prefixed
    request: GET https://packages.example.com/repository/secret/packages/a-1.0.tar.gz
    expect: deny
  - name: no upload
    params: *plain
    request: POST https://packages.example.com/legacy/
    expect: deny
  - name: no upload by PUT
    params: *plain
    request: PUT https://packages.example.com/packages/a-1.0-py3-none-any.whl
    expect: deny
  - name: no login
    params: *plain
    request: GET https://packages.example.com/account/login/
    expect: deny
  - name: no tokens
    params: *plain
    request: GET https://packages.example.com/manage/account/token/
    expect: deny
  - name: no query
    params: *plain
    request: GET https://packages.example.com/simple/six/?write=true
    expect: deny
  - name: reads a release as JSON
    params: *plain
    request: GET https://packages.example.com/pypi/six/1.16.0/json
    expect: allow
  - name: lists a project on an index with no /simple
    params: {host: packages.example.com, prefix: /whl/cpu}
    request: GET https://packages.example.com/whl/cpu/torch/
    expect: allow
  - name: no login in one segment
    params: *plain
    request: GET https://packages.example.com/account%2Flogin/
    expect: deny
