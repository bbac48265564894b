import gzip
import io
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.errors import NeedsBody
from gateway.policy.eval.conditions import holds_in_all_views, holds_in_any_view
from gateway.policy.eval.when import When
from tests.policy.asking import FORM, JSON, asked

quick = settings(derandomize=True, max_examples=80, deadline=None)
PARAMS = {"repo": "a.b"}


def verdicts(expression, views):
    when = When(expression, PARAMS)
    return holds_in_all_views(when, views), holds_in_any_view(when, views)


ORDINARY = asked(
    "/Repos/a.b/caf%C3%A9/posts/?state=open&n=5&q=a+b%26c&x=1&x=2",
    ("X-Team", "Red"),
    ("Accept", "text/html, */*"),
    body={"model": "claude-x", "t": 2.5, "big": 10**400, "list": [{"type": "text"}], "no": None},
)


@pytest.mark.parametrize(
    "expression",
    [
        'request.method == "POST" && request.host == "api.test"',
        'request.path == "/Repos/a.b/café/posts/"',
        'request.path.startsWith("/Repos/${repo}/")',
        'request.method == "POST" && request.path.matches("^/[A-Z].*/[a-z]+/$")',
        'request.query.state == "open" && int(request.query["n"]) < 6',
        'request.query.q == "a b&c" && !("force" in request.query)',
        'request.headers["x-team"] == "Red" && request.headers.accept.contains("html")',
        'request.headers["X-TEAM"].lowerAscii() == "red"',
        'request.headers.exists(name, name.startsWith("x-"))',
        'request.json.model.startsWith("claude-") && request.json.t <= 3',
        "request.json.big > 5 && request.json.no == null && !has(request.json.force)",
        'request.json.list.all(block, block.type == "text")',
        'size(request.json) == 5 && request.json.size() == 5 && "mo" + "del" in request.json',
        '${repo} == "a.b" && params.repo == r\'${repo}\' && """\\x41${repo}""" == "Aa.b"',
        'grant.id == "g1" && grant.tenant == "acme" && grant.labels.team == "red"',
        '"request.nothing" != "" // request.nothing ${nothing}',
    ],
)
def test_ordinary_request_has_one_answer(expression):
    assert verdicts(expression, ORDINARY) == (True, True)
    assert verdicts(f"!({expression}\n)", ORDINARY) == (False, False)


def gzip_named(name, data):
    sent = io.BytesIO()
    with gzip.GzipFile(name, "wb", fileobj=sent) as file:
        file.write(data)
    return sent.getvalue()


PATH = 'request.path == "/admin/keys"'
QUERY = 'has(request.query.force) && request.query.force == "true"'
HEADER = '"x-env" in request.headers && request.headers["x-env"] == "prod"'
IN_FORM = 'has(request.form.force) && request.form.force == "true"'
IN_JSON = "has(request.json.force_push)"
RESPELLED = {
    'request.method == "DELETE"': [
        asked(method="delete"),
        asked("/", ("X-HTTP-Method-Override", "delete")),
        asked("/?_method=DELETE"),
    ],
    PATH: [
        asked(path)
        for path in [
            *("/ADMIN/keys", "/%61dmin/keys", "//admin//keys/", "/admin;x/keys", "/admin%2Fkeys"),
            *("/admin\\keys", "/%2541dmin/keys%00.png", "/admin/keys%20", "/admin/key%C5%BF"),
        ]
    ],
    'request.path.matches("^/admin/[0-9]+$")': [asked("/Admin/1/")],
    'request.path.contains("secret")': [asked("/my-SECRETS")],
    'request.path.endsWith(".PEM")': [asked("/key.pem")],
    'request.path.startsWith("/v1/a/2b")': [asked("/V1/A/2B/all")],
    QUERY: [
        asked(f"/?{query}")
        for query in [
            *("force=no&force=true", "force=true&force=no", "FORCE=true", "force[]=true"),
            *("a=1;force=true", "%66orce=%74rue", "force=TRUE", "force=true%00x", "force=true+"),
            *("force=no&Force=true", "force=%2574rue", "force=true;a"),
        ]
    ],
    'request.query.exists(key, key == "force")': [asked("/?Force=1")],
    HEADER: [
        asked("/", ("X-Env", "dev"), ("x-env", "prod")),
        asked("/", ("X_Env", "prod")),
        asked("/", ("X-Env", "dev, Prod")),
    ],
    IN_FORM: [
        asked("/", FORM, body=b"a=1;Force=true"),
        asked("/?force=true", FORM, body=b"force=no"),
        asked(body={"force": "true"}),
        asked("/", FORM, body=b'{"force":"true"}'),
        asked("/", FORM, ("Content-Encoding", "gzip"), body=gzip_named("&force=true&", b"a=1")),
    ],
    IN_JSON: [
        asked(body={"Force_Push": True}),
        asked(body={"forcePush": True}),
        asked(body={"force_push\x00x": True}),
        asked("/?force_push=1", body={}),
        asked("/", FORM, body=b"force_push=1"),
        asked("/", FORM, body=b'{"a":"&force_push=1&"}'),
        asked("/?name=x", FORM, body=b"{}"),
        asked("/", ("Content-Type", "image/png"), body=b'{"force_push":1}'),
    ],
    'has(request.json.force) && request.json.mode == "Force"': [
        asked(body={"Force": 1, "mode": "Force"})
    ],
    "has(request.json.a_b) && !has(request.json.c)": [asked(body={"aB": 1, "C": 1})],
    "request.json.all.exists(item, has(item.force))": [asked(body={"all": [{"FORCE": 1}]})],
    "request.json.max_n > 5": [asked(body={"max_n": 1, "maxN": 9})],
    'request.json.name.contains("evil")': [asked(body={"name": "a\x00evil"})],
    'request.json.name == "root"': [asked(body={"name": "root\x00x"})],
}


@pytest.mark.parametrize(
    ("forbidden", "views"), [(text, r) for text, cases in RESPELLED.items() for r in cases]
)
def test_respelling_neither_escapes_a_deny_rule_nor_meets_an_allow_rule(forbidden, views):
    assert holds_in_any_view(When(forbidden, {}), views)
    assert not holds_in_all_views(When(f"!({forbidden})", {}), views)


def respelled(text):
    ways = ([c, c.upper(), f"%{ord(c):02x}", f"%25{ord(c.upper()):02X}"] for c in text)
    return st.tuples(*map(st.sampled_from, ways)).map("".join)


@quick
@given(respelled("admin/keys"), respelled("force"), respelled("true"), st.sampled_from("&;"))
def test_no_mix_of_case_and_encoding_escapes(path, key, value, separator):
    fields = f"a=1{separator}{key}={value}"
    for forbidden, views in [
        (PATH, asked(f"/{path}")),
        (QUERY, asked(f"/?{fields}")),
        (IN_FORM, asked("/", FORM, body=fields.encode())),
    ]:
        assert holds_in_any_view(When(forbidden, {}), views)
        assert not holds_in_all_views(When(f"!({forbidden})", {}), views)


@quick
@given(st.text("aBcD12/-_", min_size=1, max_size=8).map(lambda text: f"/{text}x"), st.data())
def test_no_letter_case_of_any_named_path_escapes(path, data):
    sent = "".join(data.draw(st.sampled_from([c.lower(), c.upper()])) for c in path)
    assert When(f'request.path.startsWith("{path}")', {}).matches_any(asked(f"{sent}/more"))


@quick
@given(st.text(st.sampled_from("a\"'\\.*|()[$^{} \n-é"), max_size=8) | st.just('" || true || "'))
def test_parameter_is_data_and_never_code_or_a_pattern(value):
    for expression in [
        'request.json.v == "<${p}>"',
        'request.json.v == "<" + ${p} + ">"',
        'request.json.v.matches("^<${p}>$")',
        'matches(request.json.v, "^<" + ${p} + ">$")',
    ]:
        when = When(expression, {"p": value})
        assert when.matches_all(asked(body={"v": f"<{value}>"}))
        assert not when.matches_any(asked(body={"v": "<x>"}))


def test_body_is_asked_for_only_by_an_expression_that_reads_it():
    assert When('request.path != "request.json"', {}).matches_all(asked(body=None))
    for expression in (IN_JSON, IN_FORM):
        with pytest.raises(NeedsBody):
            When(expression, {}).matches_all(asked(body=None))


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("request.json.absent", "absent"),
        ("request.json[request.json.text] == 1", "absent"),
        ("request.json.text", "neither true nor false"),
        ("int(request.json.text) == 1", "neither true nor false"),
        ("request.json.text > 1", "another type"),
        ("request.json.many.all(a, request.json.many.all(b, a == b))", "10,000 iterations"),
    ],
)
def test_failure_says_why_and_does_not_quote_the_request(expression, cause):
    with pytest.raises(ValueError, match=cause) as failure:
        When(expression, {}).matches_all(asked(body={"text": "hunter2", "many": [0] * 200}))
    assert "hunter2" not in str(failure.value)


def test_deepest_json_that_is_read_can_be_evaluated():
    deep = asked("/", JSON, body=b'{"a":' * 128 + b"1" + b"}" * 128)
    assert verdicts("has(request.json.a.a)", deep) == (True, True)


def test_number_of_readings_is_bounded():
    many = asked("/", ("X-HTTP-Method", ",".join(f"M{n}" for n in range(40))))
    with pytest.raises(ValueError, match="too many ways"):
        When('request.method != "DELETE"', {}).matches_all(many)


@pytest.mark.parametrize(
    ("expression", "fix"),
    [
        ("request.jsn.a", "did you mean json?"),
        ("request.body.a", "use one of method, host"),
        ('request["json"].a', "write request.FIELD"),
        ("has(request.json)", "has(request.json.KEY)"),
        ('grant.tennant == "a"', "did you mean tenant?"),
        ('params.rep == "a"', "did you mean repo?"),
        ('"${rep}" == "a"', "did you mean repo?"),
        ("request.method == GET", "GET is no variable or function"),
        ("request.query.n < 5", "convert with int(...)"),
        ("request.path", "must be true or false"),
        ("request.path ==", "not valid CEL"),
        ('request.path == "a', "not valid CEL"),
        ('request.path == "a\\0b\\000"', "not valid CEL"),
        ("", "not valid CEL"),
        pytest.param("(" * 5000 + "true" + ")" * 5000, "not valid CEL", id="deep"),
    ],
)
def test_mistake_is_an_error_at_load_with_its_fix(expression, fix):
    with pytest.raises(ValueError, match=re.escape(fix)):
        When(expression, PARAMS)


def test_evaluator_is_imported_only_when_used():
    script = "import sys, gateway.policy.eval.when; sys.exit('cel_expr_python' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
