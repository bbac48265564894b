import re
from types import SimpleNamespace

import pytest

from tests.e2e.clients.git_host import GitHost
from tests.e2e.kit.sandbox import SECRET, Project
from tests.e2e.kit.upstream import Server

POLICY = """\
version: 1
credentials:
  key: {hosts: [keyed.example.com], source: {env: REAL}, placeholder: {env: KEY}}
  git: {hosts: [git.example.com], source: {env: REAL}, inject: {basic: agent}}
deny:
  - {name: never, hosts: [never.example.com]}
allow:
  - {hosts: [narrow.example.com, odd.example.com], paths: [/public]}
  - {hosts: [git.example.com], git: {repos: [shop], push: ["refs/heads/agent/**"]}, credential: git}
"""
NAMES = ("new", "narrow", "odd", "never", "keyed")
REQUESTS = {
    "new.example.com": "https://new.example.com/a",
    "http://new.example.com": "-X POST http://new.example.com/b",
    "new.example.com:8443": "https://new.example.com:8443/",
    "narrow.example.com": "-X PUT https://narrow.example.com/private/file",
    "odd.example.com": """-g 'https://odd.example.com/"],x:{%1b[2J'""",
    "keyed.example.com": '-H "Authorization: Bearer $KEY" https://keyed.example.com/v1/items',
    "http://null": "http://null/",
    # Gopher has no status. The server's greeting stands in for one.
    "tcp://new.example.com:7000": "--proxytunnel gopher://new.example.com:7000/",
}
ALWAYS = [
    "https://narrow.example.com/public",
    "https://never.example.com/",
    "https://odd.example.com/*",
]
NEIGHBOURS = [
    "-X PUT https://narrow.example.com/other",
    "-X DELETE https://new.example.com/a",
    "https://new.example.com/b",
    "https://keyed.example.com/v1/keys",
    "https://odd.example.com/other",
]
ESCAPE = r"""--request-target "http://bad.example.com/$(printf '\033[2J')" http://bad.example.com"""


def greet(wire):
    wire.socket.recv(99)
    wire.send(b"200")


def statuses(project, requests):
    status = "-o /dev/null -w '%{http_code}'"
    options = [each if "gopher" in each else f"{status} {each}" for each in requests]
    script = "".join(f"curl -s -m 20 {each} | head -c 3; echo\n" for each in options)
    done = project.run("sh", "-c", script)
    return done.stdout.splitlines(), done.stderr


def paste(project, summary):
    lines = re.findall(r"add under `allow`: (.*)", summary)
    project.policy_file.write_text(POLICY + "".join(f"  {line}\n" for line in lines))


@pytest.fixture(scope="module")
def runs(authority, tls_upstream, plain_upstream):
    with Project() as project, Server(greet) as raw:
        routes = {f"{n}.example.com:443": tls_upstream for n in NAMES}
        routes |= {"new.example.com:8443": tls_upstream, "null:80": plain_upstream}
        routes |= {"new.example.com:80": plain_upstream, "new.example.com:7000": raw}
        project.route(authority, routes | {"bad.example.com:80": plain_upstream})
        project.policy_file.write_text(POLICY)
        project.environ["REAL"] = SECRET
        before, summary = statuses(project, [*REQUESTS.values(), *ALWAYS, ESCAPE])
        paste(project, summary)
        after, _ = statuses(project, [*REQUESTS.values(), *NEIGHBOURS])
        yield SimpleNamespace(before=before, after=after, summary=summary)


def test_it_counts_what_was_allowed_and_denied(runs):
    assert runs.summary.startswith(f"gateway: 1 allowed, {len(REQUESTS) + 3} denied\n")


@pytest.mark.parametrize(("index", "host"), list(enumerate(REQUESTS)))
def test_the_suggested_line_allows_the_request(runs, index, host):
    assert re.search(rf"  {host}: \d denied", runs.summary)
    assert runs.before[index] != "200"
    assert runs.after[index] == "200"


def test_the_suggested_lines_allow_no_other_method_and_no_other_path(runs):
    assert runs.after[len(REQUESTS) :] == ["403"] * len(NEIGHBOURS)


def test_the_suggested_line_carries_the_credential(runs, tls_upstream):
    [seen] = tls_upstream.seen("/v1/items")
    assert seen.header("authorization") == f"Bearer {SECRET}"


def test_the_cause_is_shown_for_a_host_that_has_a_rule(runs):
    assert "PUT /private/file: The nearest, allow[0], needs a path that matches" in runs.summary


def test_a_refused_push_gets_a_rule_for_its_ref_alone(authority, tmp_path):
    tls = authority.server_context("git.example.com")
    with Project() as project, GitHost(tls, tmp_path, f"agent:{SECRET}") as host:
        host.create("shop.git")
        project.route(authority, {"git.example.com:443": host})
        project.environ["REAL"] = SECRET
        project.policy_file.write_text(POLICY)
        push = "git -C shop push -q origin HEAD:refs/heads/"
        refused = project.run("sh", "-c", f"git clone https://git.example.com/shop.git; {push}fix")
        assert '(it pushes "refs/heads/fix")' in refused.stderr.partition("gateway: ")[2]
        paste(project, refused.stderr)
        project.run("sh", "-c", f"{push}fix; {push}other")
        assert host.git("-C", "shop.git", "branch").split() == [b"fix", b"*", b"main"]


def test_a_line_that_allows_more_than_was_asked_says_so(runs):
    lines = re.findall(r"add under `allow`: (.*)", runs.summary)
    assert lines
    assert all("paths:" in line or "  # " in line for line in lines)


def test_a_deny_rule_is_named(runs):
    assert "change the rule never" in runs.summary


def test_hostile_paths_reach_neither_the_terminal_nor_a_suggestion(runs):
    assert all(map(str.isprintable, runs.summary.split("\n")))
    assert "*" not in runs.summary


def test_a_quiet_denial_is_recorded_but_neither_shown_nor_counted():
    with Project() as project:
        project.policy_file.write_text(
            "version: 1\ndeny: [{name: telemetry, hosts: [events.example.com], quiet: true}]"
        )
        answers, summary = statuses(project, ["https://events.example.com/"])
        assert (answers, summary) == (["403"], "gateway: 0 allowed, 0 denied\n")
        assert [row["rule"] for row in project.audit("query")] == ["telemetry"]
