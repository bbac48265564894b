version: 1
description: Reads a Debian or Ubuntu archive. No upload.

params:
  host: {pattern: "(https?://)?[A-Za-z0-9.-]+(:[0-9]+)?"}  # with http:// if the sources say so
  prefix: {pattern: "(/[A-Za-z0-9._~+@-]+)*", default: ""}
  credential: {pattern: "[A-Za-z0-9._-]*", default: ""}
  private: {pattern: "[0-9A-Fa-f.:/]*", default: ""}

allow:
  # The archive is at the prefix or one below it, so /debian and /debian-security need none.
  - name: archive
    hosts: "${host}"
    methods: GET
    has_body: false
    paths:
      - "${prefix}/dists/**"
      - "${prefix}/pool/**"
      - "${prefix}/*/dists/**"
      - "${prefix}/*/pool/**"
    query: {"*": []}
    credential: "${credential}"
    private: "${private}"

tests:
  - name: reads a release
    params: &plain {host: "http://packages.example.com"}
    request: GET http://packages.example.com/debian/dists/stable/InRelease
    expect: allow
  - name: reads a list by its hash
    params: *plain
    request: GET http://packages.example.com/debian-security/dists/stable/main/binary-amd64/by-hash/SHA256/ab12
    expect: allow
  - name: downloads a package
    params: *plain
    request: GET http://packages.example.com/debian/pool/main/g/gcc/g%2b%2b_12.2.0-3_amd64.deb
    expect: allow
  - name: no plain HTTP unless the host says so
    params: {host: packages.example.com}
    request: GET http://packages.example.com/debian/dists/stable/InRelease
    expect: deny
  - name: no other repository
    params: {host: packages.example.com, prefix: /debian}
    request: GET https://packages.example.com/secret/dists/stable/InRelease
    expect: deny
  - name: no upload
    params: *plain
    request: PUT http://packages.example.com/debian/pool/main/a/a/a_1_all.deb
    expect: deny
  - name: no tokens
    params: *plain
    request: GET http://packages.example.com/api/security/token
    expect: deny
  - name: no query
    params: *plain
    request: GET http://packages.example.com/debian/dists/stable/InRelease?properties
    expect: deny
