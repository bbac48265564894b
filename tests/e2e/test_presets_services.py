"""The clients of GitHub, GitLab and S3 through their presets, against stand-ins."""

import json

import pytest

from tests.e2e.clients.offline import offline_fixture
from tests.e2e.clients.sandbox import SECRET

POLICY = """
version: 1
credentials:
  github:
    hosts: [api.github.com, github.com]
    source: {env: REAL_SECRET}
    placeholder: {env: GH_TOKEN}
  gitlab: {hosts: gitlab.com, source: {env: REAL_SECRET}}
  s3:
    hosts: [reports.s3.amazonaws.com, s3.amazonaws.com, s3.eu-west-1.amazonaws.com]
    source: {aws: {access_key_id: {env: REAL_SECRET}, secret_access_key: {env: REAL_SECRET}}}
    inject: aws_sigv4
include:
  - use: "preset:github-pull-request"
    with: {owner: acme, repo: shop, repo_id: "42", credential: github}
  - {use: "preset:github-read", with: {owner: tools, repo: "*", credential: github}}
  - {use: "preset:gitlab", with: {owner: acme, repo: shop, project_id: "42", credential: gitlab}}
  - {use: "preset:s3-read", with: {bucket: reports, credential: s3}}
  - {use: "preset:s3-read", with: {bucket: acme.us, credential: s3}}
  - {use: "preset:s3-read", with: {bucket: acme.eu, region: eu-west-1, credential: s3}}
"""
API = "https://api.github.com"
SHOP = "/repos/Acme/Shop"

offline = offline_fixture(
    *("api.github.com", "gitlab.com"),
    *("reports.s3.amazonaws.com", "s3.amazonaws.com", "s3.eu-west-1.amazonaws.com"),
)


@pytest.fixture(scope="module")
def sandbox(offline):
    return offline.start(POLICY)


@pytest.fixture
def upstream(offline):
    offline.upstream.requests.clear()
    return offline.upstream


def answer(upstream, path, document, next_page=None):
    headers = {"Content-Type": "application/json"}
    headers |= {"Link": f'<{next_page}>; rel="next"'} if next_page else {}
    upstream.answer(json.dumps(document).encode(), headers=headers, sized=True, path=path)


@pytest.fixture
def github(upstream):
    """As GitHub does, it spells the name its own way in links, and pages by the number."""
    answer(upstream, "/repos/acme/shop", {"url": API + SHOP, "full_name": "Acme/Shop"})
    for name in ("agent/fix", "agent%2Ffix"):
        answer(upstream, f"{SHOP}/branches/{name}", {"name": "agent/fix"})
    answer(upstream, f"{SHOP}/issues", [{"number": 1}], f"{API}/repositories/42/issues?page=2")
    answer(upstream, "/repositories/42/issues", [{"number": 2}])
    answer(upstream, f"{SHOP}/pulls", {"number": 3})
    answer(upstream, "/repos/tools/lint", {"full_name": "tools/lint"})
    yield upstream
    assert {each.header("authorization") for each in upstream.requests} == {f"Bearer {SECRET}"}
    [opened] = upstream.seen(f"{SHOP}/pulls")
    assert opened.json() == {"title": "Fix", "head": "agent/fix", "base": "main", "draft": True}


def test_pygithub_reads_pages_and_opens_a_draft(sandbox, github):
    program = """
import os, github
client = github.Github(
    auth=github.Auth.Token(os.environ["GH_TOKEN"]), retry=0, seconds_between_requests=0,
    seconds_between_writes=0,
)
shop = client.get_repo("acme/shop")
print(shop.get_branch("agent/fix").name, [issue.number for issue in shop.get_issues()])
print(shop.create_pull("main", "agent/fix", title="Fix").number)
print(client.get_repo("tools/lint").full_name)
try:
    list(shop.get_hooks())
except github.GithubException as error:
    print(error.status)
"""
    assert sandbox.run("python", "-c", program) == "agent/fix [1, 2]\n3\ntools/lint\n403\n"


def test_gh_api_reads_pages_and_opens_a_draft(sandbox, github):
    def api(*args, **options):
        return sandbox.run("gh", "api", *args, **options)

    assert api(f"{SHOP}/branches/agent/fix", "--jq=.name") == "agent/fix\n"
    assert api(f"{SHOP}/issues", "--paginate", "--jq=.[].number") == "1\n2\n"
    api(f"{SHOP}/pulls", "-ftitle=Fix", "-fhead=agent/fix", "-fbase=main")
    assert "/repos/acme/shop" in api("/repos/acme/payroll", fails=True)


def test_python_gitlab_reads_and_opens_a_draft(sandbox, upstream):
    by_path, by_number = "/api/v4/projects/acme%2Fshop", "/api/v4/projects/42"
    answer(upstream, f"{by_path}/jobs", [{"id": 5}])
    answer(upstream, f"{by_path}/repository/branches/agent%2Ffix", {"name": "agent/fix"})
    answer(upstream, f"{by_path}/merge_requests", {"iid": 7, "project_id": 42})
    answer(upstream, f"{by_number}/merge_requests/7/notes", [{"id": 1, "body": "Thanks"}])
    program = """
import gitlab
shop = gitlab.Gitlab(private_token="its-own").projects.get("acme/shop", lazy=True)
print(shop.jobs.list()[0].id, shop.branches.get("agent/fix").name)
asked = {"title": "Draft: Fix", "source_branch": "agent/fix", "target_branch": "main"}
opened = shop.mergerequests.create(asked)
print(opened.notes.list()[0].body)
try:
    opened.merge()
except gitlab.GitlabError as error:
    print(error.response_code)
"""
    assert sandbox.run("python", "-c", program) == "5 agent/fix\nThanks\n403\n"
    logins = {(r.header("authorization"), r.header("private-token")) for r in upstream.requests}
    assert logins == {(f"Bearer {SECRET}", None)}


def test_boto3_reads_by_each_name_that_it_gives_a_bucket(sandbox, upstream):
    for bucket in ("", "/acme.us", "/acme.eu"):
        upstream.answer(b"text", sized=True, path=f"{bucket}/a.csv")
        listing = b"<ListBucketResult><KeyCount>1</KeyCount></ListBucketResult>"
        upstream.answer(listing, sized=True, path=bucket or "/")
    program = """
import boto3
session = boto3.Session("made-up", "made-up")
for bucket, region in ("reports", "us-east-1"), ("acme.us", "us-east-1"), ("acme.eu", "eu-west-1"):
    s3 = session.client("s3", region)
    print(s3.get_object(Bucket=bucket, Key="a.csv")["Body"].read().decode(), end=" ")
    print(s3.list_objects_v2(Bucket=bucket)["KeyCount"])
"""
    assert sandbox.run("python", "-c", program) == "text 1\n" * 3
    signed = {
        (r.header("host"), r.header("authorization").split("/")[2]) for r in upstream.requests
    }
    assert signed == {
        ("reports.s3.amazonaws.com", "us-east-1"),
        ("s3.amazonaws.com", "us-east-1"),
        ("s3.eu-west-1.amazonaws.com", "eu-west-1"),
    }
