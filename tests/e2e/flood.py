"""Measures what unauthenticated clients cost a gateway of its own: `python -m tests.e2e.flood`."""

import re
import resource
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.e2e.kit.grants import SharedGateway, connect, login
from tests.e2e.kit.pki import Authority, client_context
from tests.e2e.kit.wire import head

HOST = "api.example.com"
WRONG = head(f"CONNECT {HOST}:443 HTTP/1.1", login("sgw_grant_" + "x" * 43))
# The start of a ClientHello that claims 128 KiB, which OpenSSL then sets aside.
HELLO = b"\x16\x03\x01\x00\x06\x01\x02\x00\x00\x03\x03"
FLOODS = {
    "unfinished handshakes": (2000, False, HELLO),
    "unfinished heads": (600, True, WRONG[:-2] + b"a: " + b"b" * 120_000),
    "heads of tiny fields": (50, True, WRONG[:-2] + b"a:b\r\n" * 20_000 + b"\r\n"),
    "wrong tokens": (200, True, WRONG * 16),
}


def used(pid):
    """Peak resident MiB, and CPU seconds."""
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    ticks = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return int(peak) / 1024, sum(map(int, ticks)) / 100


def measure(directory, count, shakes_hands, data):
    authority = Authority(directory)
    certificate, key = authority.issue("127.0.0.1")
    trust = client_context(authority.certificate)
    args = ["--tls-cert", certificate, "--tls-key", key]
    policies = {"none": "version: 1\nallow: []\n"}
    with SharedGateway(directory, policies, args=args) as gateway, ExitStack() as held:
        token = gateway.grant().token
        (memory, cpu), began, admitted = used(gateway.pid), time.monotonic(), 0
        for n in range(1, count + 1):
            with suppress(OSError):
                wire = held.enter_context(gateway.dial())
                (wire.start_tls(trust, "127.0.0.1") if shakes_hands else wire).send(data)
            if n % (count // 10) == 0:
                with gateway.dial().start_tls(trust, "127.0.0.1") as wire:
                    admitted += connect(wire, HOST, token).status == 200
        time.sleep(2)
        after, seconds = used(gateway.pid), time.monotonic() - began
        gateway.stop()
        return (
            f"{count} connections in {seconds:.0f} s, +{after[0] - memory:.0f} MiB, "
            f"{after[1] - cpu:.1f} s of CPU, {len(gateway.audit(grant=''))} audit rows, "
            f"a grant admitted {admitted} times of 10"
        )


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for name in sys.argv[1:] or FLOODS:
        with tempfile.TemporaryDirectory() as directory:
            print(f"{name}: {measure(Path(directory), *FLOODS[name])}", flush=True)
