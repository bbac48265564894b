version: 1
description: Installs from an npm registry. No publishing, login, search or audit.

params:
  host: {pattern: &host "(https?://)?[A-Za-z0-9.-]+(:[0-9]+)?"}
  prefix: {pattern: &prefix "(/[A-Za-z0-9._~+@-]+)*", default: ""}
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
    # npm asks for a scoped package as one segment, /@scope%2fname.
    paths:
      - "${prefix}/*"
      - "${prefix}/@*/*"
      - "${prefix}/*/*.*.*"  # one version, as corepack asks for it
      - "${prefix}/*/latest"
      - "${prefix}/@*/*/*.*.*"
      - "${prefix}/@*/*/latest"
    query: {"*": []}
    # Accounts and tokens are under /-/, which one segment can spell as /-%2f.
    unless: {paths: "${prefix}/-/**"}
    credential: "${credential}"
    private: ["${private}", "${private_v6}"]
  - name: files-elsewhere
    hosts: "${files_host}"
    unless: {hosts: "${host}"}
    methods: GET
    has_body: false
    # The second is where GitHub Packages redirects to: OWNER/NAME/VERSION/HASH.
    paths: ["${files_prefix}/**/*.tgz", "${files_prefix}/**/blobs/*/*/*.*.*/*"]
    private: ["${private}", "${private_v6}"]
  - name: files
    hosts: "${host}"
    methods: GET
    has_body: false
    paths: ["${files_prefix}/*/**/-/**/*.tgz", "${prefix}/download/@*/*/*/*"]
    credential: "${credential}"
    private: ["${private}", "${private_v6}"]

tests:
  - name: reads a package
    params: &plain {host: packages.example.com}
    request: GET https://packages.example.com/left-pad
    expect: allow
  - name: reads a scoped package
    params: *plain
    request: GET https://packages.example.com/@types%2fnode
    expect: allow
  - name: downloads a tarball
    params: *plain
    request: GET https://packages.example.com/@types/node/-/node-22.0.0.tgz
    expect: allow
  - name: follows a tarball to the files host
    params: {host: packages.example.com, files_host: files.example.com}
    request: GET https://files.example.com/ab/left-pad-1.3.0.tgz?signature=1
    expect: allow
  - name: no other repository
    params: {host: packages.example.com, prefix: /repository/npm}
    request: GET https://packages.example.com/repository/secret/a/-/a-1.0.0.tgz
    expect: deny
  - name: no publishing
    params: *plain
    request: PUT https://packages.example.com/left-pad
    expect: deny
  - name: no login
    params: *plain
    request: POST https://packages.example.com/-/v1/login
    expect: deny
  - name: no tokens
    params: *plain
    request: GET https://packages.example.com/-/npm/v1/tokens
    expect: deny
  - name: no tokens in one segment
    params: *plain
    request: GET https://packages.example.com/-%2fnpm%2fv1%2ftokens
    expect: deny
  - name: no audit, which posts whatever the client likes
    params: *plain
    request: POST https://packages.example.com/-/npm/v1/security/advisories/bulk
    expect: deny
  - name: no query
    params: *plain
    request: GET https://packages.example.com/left-pad?write=true
    expect: deny
  - name: reads one version
    params: *plain
    request: GET https://packages.example.com/pnpm/9.15.0
    expect: allow
  - name: reads one version of a scoped package
    params: *plain
    request: GET https://packages.example.com/@yarnpkg/cli-dist/4.5.0
    expect: allow
  - name: downloads as GitHub Packages links
    params: *plain
    request: GET https://packages.example.com/download/@acme/ui/1.0.0/ab12
    expect: allow
  - name: follows that download to the files host
    params: {host: packages.example.com, files_host: files.example.com}
    request: GET https://files.example.com/store/blobs/acme/ui/1.0.0/ab12?sig=1
    expect: allow
  - name: no other page of two segments
    params: *plain
    request: GET https://packages.example.com/settings/tokens
    expect: deny
  - name: no account that is named like a version
    params: *plain
    request: GET https://packages.example.com/-/a.b.c
    expect: deny
