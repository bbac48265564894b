import json
from pathlib import Path

import pytest

POLICY = """\
allow:
  - hosts: a.test
    headers: {content-type: application/json}
    when: request.json.n == 1
    narrow: {set: {json.draft: true, headers.x-via: gateway}, remove: headers.x-debug}
    record: json.n
"""
EXPLAIN = "explain p.yaml POST https://a.test/ --format json"


@pytest.mark.parametrize("body", ['{"n": 1}', "@body.json", "@-"])
def test_a_json_body_gets_its_type_and_what_is_narrowed_is_shown(run, body):
    Path("body.json").write_text('{"n": 1}')
    result = run(EXPLAIN, "--body", body, "-H", "X-Debug: 1", input='{"n": 1}', p=POLICY)
    row = json.loads(result.stdout)
    assert json.loads(row["narrowed"]["body"]) == {"n": 1, "draft": True}
    assert row["narrowed"]["headers"] == {"x-via": "gateway", "x-debug": None}


@pytest.mark.parametrize("header", ["Content-Type: text/plain", "content-type:"])
def test_a_content_type_that_is_given_or_taken_out_stays_so(run, header):
    result = run(EXPLAIN, "--body", '{"n": 1}', "-H", header, p=POLICY)
    assert result.exit_code == 1
    assert "the header content-type" in json.loads(result.stdout)["missed"]


def test_a_body_file_that_cannot_be_read_is_a_wrong_call(run):
    result = run(EXPLAIN, "--body", "@absent", p=POLICY)
    assert (result.exit_code, "cannot read absent" in result.stderr) == (2, True)


def test_a_body_over_the_limit_is_refused_as_the_gateway_would(run):
    with Path("large").open("wb") as file:
        file.truncate(65 * 1024 * 1024)
    result = run(EXPLAIN, "--body", "@large", "-H", "Content-Type: application/json", p=POLICY)
    assert json.loads(result.stdout)["reason"] == "body_too_large"


def test_a_missing_parameter_is_named(run):
    result = run(EXPLAIN, p='params: {team: {}}\nallow: {hosts: a.test, paths: "/${team}"}')
    assert (result.exit_code, "team" in result.stderr) == (1, True)


def test_a_tenants_name_is_checked_as_serve_checks_it(run):
    result = run("explain p.yaml GET https://a.test/ --tenant a/b", p="allow: {hosts: a.test}")
    assert result.exit_code == 2
    assert "up to 128 letters" in result.stderr
