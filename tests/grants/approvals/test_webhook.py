import asyncio
import base64
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gateway.core.http_client import HttpClient
from gateway.grants.approvals.webhook import ApprovalWebhook, notice
from gateway.grants.approvals.webhook_settings import WebhookSettings
from gateway.storage.repositories.approvals import StoredApproval
from gateway.storage.state import State
from tests.e2e.kit.upstream import Upstream
from tests.e2e.kit.waiting import eventually

KEY = bytes(range(32))
SECRET = f"whsec_{base64.b64encode(KEY).decode()}"


def approval(path="/"):
    summary = {"method": "POST", "url": f"https://api.example.com{path}", "rule": "writes"}
    return StoredApproval("a" * 32, "h", "acme", "g", "pending", 0, 1, None, None, None, summary)


@given(st.text())
@example("/`<!channel>@everyone[a](https://example.com)www.example.com\n#general:smile:")
def test_the_sandboxs_text_can_neither_mention_nor_link(path):
    text = notice(approval(path))["text"]
    assert text.count("`") == 10
    assert re.fullmatch(r"(?:[A-Za-z0-9/_%…-]|\[\.\])*", text.split("`")[5])
    assert "//" not in text


@pytest.mark.parametrize(("status", "tries"), [(500, 3), (302, 3), (410, 1)])
def test_it_gives_up_in_the_end_and_says_so_without_the_url(status, tries, caplog):
    async def post(url):
        ApprovalWebhook(url, KEY, HttpClient(), (0, 0)).post(approval())
        await asyncio.to_thread(eventually, lambda: "ERROR" in caplog.text)

    with Upstream() as server:
        path = server.answer(status=status, headers={"Location": "/elsewhere"}, sized=True)
        asyncio.run(post(f"http://127.0.0.1:{server.port}{path}"))
        assert [request.path for request in server.requests] == [path] * tries
    said = repr([record.fields for record in caplog.records if hasattr(record, "fields")])
    assert f"it answered {status}" in said
    assert path not in said


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
def test_a_secret_file_is_read_as_editors_save_it(tmp_path, encoding):
    (file := tmp_path / "secret").write_bytes(f"{SECRET}\r\n".encode(encoding))
    assert WebhookSettings("https://hooks.example.com", file).key(State(tmp_path)) == KEY


@pytest.mark.parametrize("text", ["", "whsec_c2hvcnQ=", "not base64, but long enough to be one!"])
def test_a_weak_secret_is_refused(tmp_path, text):
    (file := tmp_path / "secret").write_text(text)
    with pytest.raises(ValueError, match="must be whsec_"):
        WebhookSettings("https://hooks.example.com", file).key(State(tmp_path))


@pytest.mark.parametrize("url", ["", "hush", "ftp://x/hush", "http://x:y/hush", "http://x/hush a"])
def test_a_bad_url_is_refused_unquoted(url):
    with pytest.raises(ValueError, match="expected a URL") as raised:
        WebhookSettings(url)
    assert "hush" not in str(raised.value)
