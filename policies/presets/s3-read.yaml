# S3 tells its operations apart by query keys and headers, so only known query keys pass.
# x-amz-copy-source names an object outside the path: it goes with PUT, and is refused on GET too.
version: 1
description: Reads and lists the objects of one S3 bucket, or of one folder in it.

params:
  bucket: {pattern: "[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]"}
  folder: {pattern: "([A-Za-z0-9._-]+/)*", default: ""}  # with a slash at the end
  region: {pattern: "[a-z0-9-]+", default: us-east-1}
  # BUCKET.s3.….amazonaws.com is the bucket itself. On any other host the path starts with its name.
  host:
    pattern: "(https?://)?[A-Za-z0-9.-]+(:[0-9]+)?"
    default: "${bucket}.s3.${region}.amazonaws.com"
  credential: {pattern: "[A-Za-z0-9._-]*", default: ""}
  private: {pattern: "[0-9A-Fa-f.:/]*", default: ""}

allow:
  - name: get
    # SDKs use the global name in us-east-1, and put a bucket that has a dot in the path.
    hosts: &hosts
      - "${host}"
      - "${bucket}.s3.amazonaws.com"
      - "s3.${region}.amazonaws.com"
      - s3.amazonaws.com
    methods: GET
    has_body: false
    paths: ["/${folder}*/**", "/${bucket}/${folder}*/**"]
    unless: &unless
      - {headers: {x-amz-copy-source: "*"}}
      # A `host` of your own takes the place of AWS's names.
      - when: >-
          "${host}" != "${bucket}.s3.${region}.amazonaws.com"
          && !("${host}".lowerAscii() + ":").replace("https://", "").replace("http://", "")
            .startsWith(request.host + ":")
    when: >-
      request.path.startsWith(
        request.host.matches("^${bucket}[.]s3[.-]([a-z0-9-]+[.])*amazonaws[.]com([.]cn)?$")
          ? "/${folder}" : "/${bucket}/${folder}")
      && request.query.all(key, key.matches(
        "^(versionId|partNumber|x-id|response-[a-z-]+|AWSAccessKeyId|Expires|Signature|X-Amz-(Algorithm|Checksum-Mode|Content-Sha256|Credential|Date|Expires|Signature|SignedHeaders)|x-amz-checksum-mode)$"))
    credential: "${credential}"
    private: "${private}"
  - name: list
    hosts: *hosts
    methods: GET
    has_body: false
    paths: ["/", "/${bucket}", "/${bucket}/"]
    unless: *unless
    when: >-
      request.host.matches("^${bucket}[.]s3[.-]([a-z0-9-]+[.])*amazonaws[.]com([.]cn)?$")
        == (request.path == "/")
      && ("${folder}" == "" || request.query.prefix.startsWith("${folder}"))
      && request.query.all(key, key.matches(
        "^(list-type|prefix|delimiter|encoding-type|max-keys|marker|continuation-token|start-after|fetch-owner)$"))
    credential: "${credential}"
    private: "${private}"

tests:
  - name: reads an object
    params: &aws {bucket: reports, folder: acme/, region: eu-west-1}
    request: GET https://reports.s3.eu-west-1.amazonaws.com/acme/2026/a%20b%2Bc.csv
    expect: allow
  - name: looks at a version
    params: *aws
    request: HEAD https://reports.s3.eu-west-1.amazonaws.com/acme/a.csv?versionId=3
    expect: allow
  - name: lists the folder
    params: *aws
    request: GET https://reports.s3.eu-west-1.amazonaws.com/?list-type=2&prefix=acme%2F&encoding-type=url
    expect: allow
  - name: reads from a store that has the bucket in the path
    params: &store {bucket: reports, host: s3.example.com}
    request: GET https://s3.example.com/reports/a//b.csv
    expect: allow
  - name: lists a whole bucket
    params: *store
    request: GET https://s3.example.com/reports?list-type=2
    expect: allow
  - name: no other folder
    params: *aws
    request: GET https://reports.s3.eu-west-1.amazonaws.com/acme-corp/a.csv
    expect: deny
  - name: no folder that is named like the bucket
    params: *aws
    request: GET https://reports.s3.eu-west-1.amazonaws.com/reports/acme/a.csv
    expect: deny
  - name: no object that is named like the bucket
    params: *aws
    request: GET https://reports.s3.eu-west-1.amazonaws.com/reports?prefix=acme%2F
    expect: deny
  - name: no listing above the folder
    params: *aws
    request: GET https://reports.s3.eu-west-1.amazonaws.com/?list-type=2&prefix=acme
    expect: deny
  - name: no listing without a prefix
    params: *aws
    request: GET https://reports.s3.eu-west-1.amazonaws.com/?list-type=2
    expect: deny
  - name: no second prefix
    params: *aws
    request: GET https://reports.s3.eu-west-1.amazonaws.com/?prefix=acme%2F&prefix=other
    expect: deny
  - name: no other bucket
    params: *store
    request: GET https://s3.example.com/payroll/a.csv
    expect: deny
  - name: no list of buckets
    params: *store
    request: GET https://s3.example.com/
    expect: deny
  - name: no bucket policy
    params: *store
    request: GET https://s3.example.com/reports/?policy
    expect: deny
  - name: no session keys
    params: *store
    request: GET https://s3.example.com/reports?session
    expect: deny
  - name: no access list
    params: *store
    request: GET https://s3.example.com/reports/a.csv?acl
    expect: deny
  - name: no upload
    params: *store
    request: PUT https://s3.example.com/reports/a.csv
    expect: deny
  - name: no copy from elsewhere
    params: *store
    request: GET https://s3.example.com/reports/a.csv
    headers: {x-amz-copy-source: /payroll/a.csv}
    expect: deny
  - name: reads by the global name
    params: &east {bucket: reports, folder: acme/}
    request: GET https://reports.s3.amazonaws.com/acme/a.csv
    expect: allow
  - name: reads a bucket that has a dot
    params: &dotted {bucket: acme.reports}
    request: GET https://s3.amazonaws.com/acme.reports/a.csv
    expect: allow
  - name: lists in the path style of a region
    params: *aws
    request: GET https://s3.eu-west-1.amazonaws.com/reports?list-type=2&prefix=acme%2F
    expect: allow
  - name: no other bucket on AWS's shared name
    params: *dotted
    request: GET https://s3.amazonaws.com/theirs/a.csv
    expect: deny
  - name: no list of buckets there
    params: *east
    request: GET https://s3.amazonaws.com/
    expect: deny
  - name: nothing on AWS beside a store of your own
    params: *store
    request: GET https://reports.s3.amazonaws.com/a.csv
    expect: deny
