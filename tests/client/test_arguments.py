import pytest

from gateway.client import AsyncClient, Client, GatewayError
from gateway.storage.state import Running, State

URL = "http://127.0.0.1:1"


@pytest.fixture(autouse=True)
def _alone(monkeypatch):
    for name in ("URL", "TOKEN", "CA"):
        monkeypatch.delenv(f"GATEWAY_ADMIN_{name}", raising=False)


@pytest.mark.parametrize("kind", [Client, AsyncClient])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"url": URL}, "needs an admin token"),
        ({"url": URL, "state": "x"}, "give one of them"),
        ({"url": "", "token": "hunter2"}, "expected the admin listener's URL"),
        ({"url": "http://u:hunter2@127.0.0.1:1", "token": "t"}, "no user, password"),
        ({"url": URL, "token": "hunter2\r\nX: y"}, "one line of ASCII"),
        ({"url": URL, "token": "t", "timeout": 0}, "more than 0"),
    ],
)
def test_bad_argument_is_explained_without_its_secret(kind, arguments, message):
    with pytest.raises(ValueError, match=message) as raised:
        kind(**arguments)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("id", ["", ".", ".."])
def test_id_cannot_name_another_route(id):
    with pytest.raises(ValueError, match="expected an id"):
        Client(url=URL, token="t").get_grant(id)


def test_mistyped_change_is_refused_even_when_it_is_none():
    with pytest.raises(TypeError, match="'tll'"):
        Client(url=URL, token="t").update_grant("id", tll=None)


@pytest.mark.parametrize("content", [None, b"", b"-----BEGIN CERTIFICATE-----\nx"])
def test_unusable_ca_file_does_not_fall_back_on_the_systems_roots(tmp_path, content):
    if content is not None:
        (tmp_path / "ca.pem").write_bytes(content)
    client = Client(url="https://127.0.0.1:1", token="t", ca_file=tmp_path / "ca.pem")
    with pytest.raises(ValueError, match=r"ca\.pem"):
        client.get_grant("id")


def test_note_of_a_dead_gateway_is_not_followed(tmp_path):
    state = State(tmp_path / "state")
    state.create()
    state.admin_token()
    with state.announce(Running(URL, URL, {}, (), 1)):
        left = {path: path.read_bytes() for path in (state.path / "running").iterdir()}
    for path, content in left.items():
        path.write_bytes(content)
    with pytest.raises(GatewayError, match="no gateway of this user is running") as raised:
        Client(state=state.path).get_grant("id")
    assert (raised.value.status, raised.value.reason) == (None, "unreachable")
