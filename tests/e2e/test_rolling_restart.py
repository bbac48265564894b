"""Two replicas behind a balancer are replaced in turn, under load, and change their CA."""

import asyncio
import contextlib
import http.client
import signal
import socket
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, islice

import httpx
from h2.connection import H2Connection
from h2.settings import SettingCodes, Settings
from hyperframe.frame import Frame, GoAwayFrame, HeadersFrame

from tests.e2e.kit.pki import Authority, client_context
from tests.e2e.kit.upstream import Server
from tests.e2e.kit.waiting import PATIENCE, eventually

POLICY = "version: 1\nallow: [{hosts: [api.example.com]}]\n"
HOST = "api.example.com"
MULTIPLEXING = """
const [port, caFile, host, ...paths] = process.argv.slice(1), {once} = events;
async function connect() {
  const asking = http.request({host: "127.0.0.1", port, method: "CONNECT", path: `${host}:443`});
  const [, socket] = await once(asking.end(), "connect");
  const options = {socket, servername: host, ca: fs.readFileSync(caFile), ALPNProtocols: ["h2"]};
  const session = http2.connect(`https://${host}`, {createConnection: () => tls.connect(options)});
  await once(session, "connect");
  return session;
}
let current = connect();
async function send(path) {
  const known = current, session = await known;
  if (session.closed || session.destroyed) {
    if (current === known) current = connect();
    return send(path);
  }
  const stream = session.request({":method": "POST", ":path": path}).end("x");
  try {
    assert.equal((await once(stream, "response"))[0][":status"], 200);
  } catch (error) {
    if (stream.rstCode === http2.constants.NGHTTP2_REFUSED_STREAM) return send(path);
    throw error;
  }
  await once(stream.resume(), "end");
}
const lane = async () => { while (paths.length) await send(paths.pop()); };
Promise.all([lane(), lane(), lane(), lane()]).then(() => process.exit(0));
"""


class Balancer(Server):
    """As a Service does, it learns of readiness late, tries nothing twice and moves nothing."""

    def __init__(self, replicas):
        self.replicas = replicas
        self.ready = list(replicas)
        self._turns = count()
        self._closed = threading.Event()
        super().__init__(self._pass)
        threading.Thread(target=self._probe, daemon=True).start()

    def close(self):
        self._closed.set()
        super().close()

    def _probe(self):
        while not self._closed.wait(0.1):
            self.ready = [replica for replica in self.replicas if _is_ready(replica)]

    def _pass(self, wire):
        ready = self.ready
        with socket.create_connection(ready[next(self._turns) % len(ready)].address) as replica:
            back = threading.Thread(target=_copy, args=(replica, wire.socket), daemon=True)
            back.start()
            _copy(wire.socket, replica)
            back.join()


def _is_ready(replica):
    with contextlib.suppress(OSError, AssertionError):
        return replica.admin("/readyz").status == 200


def _copy(source, sink):
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def kept_alive(port, ca, paths):
    """HTTP/1.1, from a client that never tries again."""
    tunnel = http.client.HTTPSConnection("127.0.0.1", port, context=client_context(ca))
    tunnel.set_tunnel(HOST)
    with contextlib.closing(tunnel):
        for path in paths:
            tunnel.request("POST", path, b"x")
            answer = tunnel.getresponse()
            assert (answer.status, bool(answer.read())) == (200, True)


def http2(port, ca, paths, lanes=1, body=lambda: b"x"):
    """httpx gives up the streams that are open when a GOAWAY comes."""
    options = {"proxy": f"http://127.0.0.1:{port}", "verify": client_context(ca), "http2": True}
    # httpx never reads an idle connection, so a spare one must expire before its replica has gone.
    options["limits"] = httpx.Limits(keepalive_expiry=1)

    async def lane(client):
        for path in paths:
            answer = await client.post(f"https://{HOST}{path}", content=body())
            assert (answer.status_code, answer.http_version) == (200, "HTTP/2")

    async def run():
        async with httpx.AsyncClient(timeout=PATIENCE, trust_env=False, **options) as client:
            await asyncio.gather(*(lane(client) for _ in range(lanes)))

    asyncio.run(run())


async def read_once():
    yield b"x"


def curl(port, ca, paths, size=24, flags=()):
    while batch := [f"https://{HOST}{path}" for path in islice(paths, size)]:
        command = ["curl", "-qsSf", "--http2", "-d", "x", "--noproxy", "", "--cacert", ca]
        _run([*command, *flags, "-x", f"http://127.0.0.1:{port}", *batch])


CLIENTS = [
    kept_alive,
    http2,
    partial(http2, lanes=8),
    partial(http2, body=read_once),
    curl,
    # All at once. One that curl 7.88 starts later fails if a new tunnel is slow to open.
    partial(curl, size=8, flags=["--parallel", "--parallel-max", "8"]),
]


def multiplexed(port, ca, paths):
    """Node, with several streams open at once. It sends a refused one again (RFC 9113, 8.7)."""
    while batch := list(islice(paths, 200)):
        _run(["node", "-e", MULTIPLEXING, str(port), ca, HOST, *batch])


def _run(command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=4 * PATIENCE)
    assert done.returncode == 0, done.stderr


def cross_the_goaway(wire, upstream, path):
    """Send a request as a client does that has not yet read the GOAWAY."""
    h2 = H2Connection()
    h2.initiate_connection()
    h2.update_settings({SettingCodes.MAX_CONCURRENT_STREAMS: 1})  # Unlike httpx.
    fields = [(":method", "GET"), (":scheme", "https"), (":authority", HOST)]
    h2.send_headers(1, [*fields, (":path", "/")], end_stream=True)
    wire.send(h2.data_to_send())
    wire.read_until(GoAwayFrame().serialize()[:9])
    h2.send_headers(3, [*fields, (":path", path)], end_stream=True)
    wire.send(h2.data_to_send())
    eventually(lambda: upstream.seen(path), "the request that crossed")


def test_a_rolling_restart_that_rotates_the_ca_drops_no_request(serve, tls_upstream, tmp_path):
    old, new = Authority(tmp_path), Authority(tmp_path)
    trust = tmp_path / "trust"

    def replica(ca, *others):
        args = ["--drain-delay", "2s", "--ca-cert", ca.certificate, "--ca-key", ca.key]
        args += ["--trust-dir", trust, *(f"--also-trust={other.certificate}" for other in others)]
        return serve(POLICY, routes={f"{HOST}:443": tls_upstream}, args=args)

    with ThreadPoolExecutor() as threads:
        replicas = list(threads.map(replica, [old, old], [new, new]))
    both = tmp_path / "both.pem"
    both.write_bytes((trust / "ca.pem").read_bytes())
    assert both.read_bytes() == replicas[0].ca.read_bytes()
    kept_alive(replicas[0].address[1], old.certificate, ["/before"])
    # Started ahead, since the load would starve them. The balancer gets each in its turn.
    successors = [replica(new, old), replica(new)]
    sent, over = [], threading.Event()

    def paths(name):
        for number in count():
            if over.is_set():
                return
            sent.append(path := f"/load/{name}/{number}")
            yield path

    def every_client_is_served():
        mark = len(tls_upstream.requests)

        def served():
            names = {each.path.rpartition("/")[0] for each in tls_upstream.requests[mark:]}
            return len(names) >= len(loads) or any(load.done() for load in loads)

        eventually(served, "a request from every client")

    with Balancer(replicas) as balancer, ThreadPoolExecutor(len(CLIENTS) + 1) as threads:
        clients = enumerate([*CLIENTS, multiplexed])
        loads = [threads.submit(client, balancer.port, both, paths(n)) for n, client in clients]
        try:
            for leaving, successor in zip(replicas[:], successors, strict=True):
                every_client_is_served()
                replicas.append(successor)
                eventually(lambda: replicas[-1] in balancer.ready)
                url = f"https://{HOST}"
                with leaving.open(url) as early, leaving.open(url, alpn=("h2",)) as crossing:
                    assert early.request("GET", "/").header("connection") is None
                    leaving.process.send_signal(signal.SIGTERM)
                    eventually(lambda leaving=leaving: not _is_ready(leaving))
                    assert early.request("GET", "/").header("connection") == "close"
                    cross_the_goaway(crossing, tls_upstream, f"/crossing/{leaving.pid}")
                assert leaving.process.wait(PATIENCE) == 0
                replicas.remove(leaving)
        finally:
            over.set()
        for load in loads:
            load.result()
        assert (trust / "ca.pem").read_bytes() == new.certificate.read_bytes()
        kept_alive(balancer.port, trust / "bundle.pem", ["/after"])

    arrived = Counter(r.path for r in tls_upstream.requests if r.path.startswith("/load/"))
    assert arrived == Counter(sent)


def test_curl_gets_the_goaway_then_one_answer_and_after_a_pause_the_rest(serve, tls_upstream):
    gateway = serve(POLICY, routes={f"{HOST}:443": tls_upstream}, args=["--drain-delay", "1h"])
    h2 = H2Connection()
    h2.local_settings = Settings(initial_values={SettingCodes.MAX_CONCURRENT_STREAMS: 100})
    h2.initiate_connection()
    fields = [(":method", "GET"), (":scheme", "https"), (":authority", HOST), (":path", "/")]

    def ask(*streams):
        for stream in streams:
            h2.send_headers(stream, fields, end_stream=True)
        wire.send(h2.data_to_send())

    def next_frame():
        while True:
            frame, size = Frame.parse_frame_header(memoryview(wire.read(9)))
            wire.read(size)
            if isinstance(frame, GoAwayFrame | HeadersFrame):
                return type(frame)

    with gateway.open(f"https://{HOST}", alpn=("h2",)) as wire:
        ask(1)
        assert next_frame() is HeadersFrame
        eventually(lambda: gateway.metric("gateway_open_requests") == 0)
        gateway.process.terminate()
        eventually(lambda: gateway.logs("drain_delayed"))
        began = time.monotonic()
        ask(3, 5)
        assert [next_frame() for _ in range(3)] == [GoAwayFrame, HeadersFrame, HeadersFrame]
        assert time.monotonic() - began >= 0.3
