import os
from ipaddress import ip_network

import pytest

from gateway.core.formats.body import Body
from gateway.core.values import Limits
from gateway.policy.eval.confinement import Confinement
from gateway.policy.load.loader import load, load_template, read
from tests.policy.kit import refusal_of, request, save

MIRROR = """
params:
  host: {pattern: '[a-z.:/0-9]+'}
  credential: {default: ''}
  private: {pattern: '[0-9./]+', default: ''}
allow:
  {name: get, hosts: '${host}', credential: '${credential}', anonymous: false,
   private: '${private}'}
"""
KEY = "credentials: {key: {hosts: a.test, source: {file: token}}}"


def test_own_rules_come_first_and_a_diamond_counts_once(tmp_path):
    rule = "allow: {hosts: a.test}"
    path = save(
        tmp_path,
        p=f"include: [b.yaml, sub/c.yaml]\n{rule}",
        b=f"include: d.yaml\n{rule}",
        d=f"{KEY}\nallow: {{name: shared, hosts: a.test}}",
        **{"sub/c": f"name: team\ninclude: ../d.yaml\n{rule}"},
    )
    policy = load(path)
    assert [r.name for r in policy.allow] == ["allow[0]", "b/allow[0]", "shared", "team/allow[0]"]
    assert [file.stem for file in policy.files] == ["p", "b", "d", "c"]


def test_a_relative_secret_starts_at_the_file_that_names_it(tmp_path):
    path = save(tmp_path, p="include: sub/c.yaml", **{"sub/c": KEY})
    assert load(path).credentials["key"].source.path == tmp_path / "sub/token"


def test_one_file_serves_twice_with_the_includers_credential_and_parameters(tmp_path):
    own = """
params: {host: {}}
include:
- mirror.yaml
- {use: mirror.yaml, with: {host: a.test, credential: key, private: 10.0.0.0/8}}
- {use: mirror.yaml, with: {host: 'http://${tenant}.test:81'}}
"""
    policy = load(save(tmp_path, p=own + KEY, mirror=MIRROR), params={"host": "b.test"}, tenant="c")
    urls = ["https://b.test/", "https://a.test/", "http://c.test:81/"]
    decisions = [policy.decide(request(url)) for url in urls]
    assert [(d.rule, d.credential, d.anonymous, d.private) for d in decisions] == [
        ("get", None, False, ()),
        ("mirror#2/get", "key", True, (ip_network("10.0.0.0/8"),)),
        ("mirror#3/get", None, False, ()),
    ]


def test_a_value_passed_on_still_cannot_add_a_label(tmp_path):
    own = "include: {use: mirror.yaml, with: {host: '${tenant}.test'}}"
    problem = refusal_of(save(tmp_path, p=own, mirror=MIRROR), tenant="a.b")
    assert "${tenant} is only part of the host" in problem
    assert problem.endswith("(included from p.yaml:2)")


def test_a_preset_is_found_and_its_rules_carry_its_name(tmp_path):
    policy = load(save(tmp_path, p="include: {use: 'preset:python-index', with: {host: a.test}}"))
    sent = request("/simple/six/")
    assert policy.decide(sent, Body(sent, b"")).rule.startswith("python-index/")
    assert policy.files == [tmp_path / "p.yaml"]


@pytest.mark.parametrize(
    ("own", "other", "words"),
    [
        ("include: b.yaml", "include: ./p.yaml", "cycle, p.yaml -> b.yaml -> p.yaml"),
        ("include: c.yaml", "", "p.yaml:2:10: c.yaml: cannot read the file"),
        ("include: pipe", "", "not a regular file"),
        ("include: 'https://a.test/p.yaml'", "", "never fetched"),
        ("include: 'preset:python-indx'", "", "did you mean 'python-index'"),
        ("include: 'preset:../examples/company'", "", "there is no preset"),
        (f"include: b.yaml\n{KEY}", KEY, "another credential is named 'key', at p.yaml:3"),
        (
            "include: b.yaml\ndeny: {name: x, hosts: a.test}",
            "allow: {name: x, hosts: a.test}",
            "at p.yaml:3: rename one (included from p.yaml:2)",
        ),
        ("include: b.yaml", MIRROR, "needs the parameter 'host'"),
        ("include: {use: b.yaml, with: {host: a, hots: a}}", MIRROR, "did you mean 'host'"),
        ("include: {use: b.yaml, with: {host: A}}", MIRROR, "p.yaml:2:37: 'A' does not fit"),
        ("include: {use: b.yaml, with: {host: '${x}'}}", MIRROR, "no parameter is 'x'"),
        ("include: {use: b.yaml, with: {host: a, credential: k}}", MIRROR, "no credential is"),
        ("include: b.yaml\nparams: {x: {}}", "allow: {hosts: '${x}'}", "no parameter is 'x'"),
        (
            "include: b.yaml\ncredentials: {k: {hosts: a.test, source: {env: A}}}",
            "sandbox: {env: A}",
            "may not have it",
        ),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, own, other, words):
    os.mkfifo(tmp_path / "pipe")
    [problem] = refusal_of(save(tmp_path, p=own, b=other)).split("\n")
    assert words in problem


def test_the_problems_of_all_files_come_at_once(tmp_path):
    path = save(tmp_path, p="include: [b.yaml, c.yaml]\nalow: []", b="deny: [", c="deny: {}")
    places = [line.split(": ")[0] for line in refusal_of(path).split("\n")]
    assert places == ["b.yaml:3:1", "c.yaml:2:7", "p.yaml:3:1"]


@pytest.mark.parametrize(
    ("values", "filler", "words"),
    [
        (["${x}a", "${x}b"], "", "at most 1000 includes"),
        (["${x}a", "${x}b"], "x" * 100_000, "larger than"),
        (["${x}${x}${x}${x}"], "", "at most 1024 characters|make it of at most"),
    ],
    ids=["many", "large", "long values"],
)
def test_an_include_bomb_is_refused(tmp_path, values, filler, words):
    files = {}
    for n in range(25):
        uses = ", ".join(f"{{use: f{n + 1}.yaml, with: {{x: '{each}'}}}}" for each in values)
        files[f"f{n}"] = f"params: {{x: {{default: a}}}}\ninclude: [{uses}]\n#{filler}"
    problems = refusal_of(save(tmp_path, **files, f25="params: {x: {}}"))
    assert any(each in problems for each in words.split("|"))


def test_sandbox_sections_merge_with_the_tightest_caps(tmp_path):
    path = save(
        tmp_path,
        p="include: b.yaml\nsandbox: {read: /a, write: [], memory: 1GiB, timeout: 1m}",
        b="sandbox: {read: [/a, /b], memory: 2GiB, timeout: 10s, processes: 9}",
    )
    expected = Confinement(("/a", "/b"), (), memory=2**30, processes=9, timeout=10)
    assert load(path).sandbox == expected


def test_the_digest_covers_includes_and_each_file_is_read_once(tmp_path):
    path = save(tmp_path, p="include: [b.yaml, ./b.yaml]", b="deny: {hosts: a.test}")
    names = []
    before = load_template(path, Limits(), lambda p, lim: names.append(p.name) or read(p, lim))
    assert names == ["p.yaml", "b.yaml"]
    save(tmp_path, b="deny: {hosts: b.test}")
    assert load_template(path).digest != before.digest


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_includes_and_guardrails_load_the_same_however_they_were_saved(tmp_path, encoding):
    path = save(
        tmp_path,
        p="include: b.yaml",
        b="allow:\n- hosts: a.test\n  paths: /café/*",
        g="deny:\n- hosts: a.test\n  paths: /café/thé",
    )
    digest = load(path).digest
    for file in tmp_path.iterdir():
        file.write_bytes(file.read_text().replace("\n", "\r\n").encode(encoding))
    policy = load(path, guardrails=tmp_path / "g.yaml")
    assert policy.digest == digest
    assert policy.decide(request("/caf%C3%A9/x")).allowed
    assert not policy.decide(request("/caf%C3%A9/th%C3%A9")).allowed
