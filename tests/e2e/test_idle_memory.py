"""That a serving process looks after its heap. tests/server/test_heap.py shows what that does."""

import sys

from tests.e2e.kit.waiting import eventually
from tests.e2e.kit.wire import Wire


def test_a_gateway_that_has_grown_gives_memory_back_once_idle(serve):
    gateway = serve("version: 1\nallow: []\n", args=["--log-level", "debug"])
    token = (gateway.state / "admin.token").read_text().strip()
    # The first call loads the API, which is growth enough.
    with Wire.to(gateway.admin_address, "localhost") as admin:
        answer = admin.request("GET", "/v1/whoami", {"Authorization": f"Bearer {token}"})
    assert answer.status == 200
    assert gateway.get("http://api.example.com/").status == 403
    if sys.platform == "linux":
        assert eventually(lambda: gateway.logs("memory_returned"))[0]["kept_bytes"] > 0
