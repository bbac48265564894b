# Rules that a team's policies include. For rules that no policy can drop, see company-guardrails.yaml.
version: 1
description: What every agent of the company may read.

allow:
  - name: handbook
    hosts: docs.example.com
    methods: GET
    query: {"*": []}

tests:
  - name: reads the handbook
    request: GET https://docs.example.com/style/python
    expect: allow
  - name: cannot edit it
    request: POST https://docs.example.com/style/python
    expect: deny
