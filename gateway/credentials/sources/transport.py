"""The `requests` session behind Http: one connection for each exchange, bounded in time and size.

`requests`' own adapter cannot dial another address than the URL's, and times each read rather
than the whole exchange, so a service that drips bytes would hold a thread for good.
"""

import http.client
import io
import os
import socket
import ssl
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import requests
from requests import exceptions
from requests.adapters import BaseAdapter
from requests.structures import CaseInsensitiveDict
from urllib3.util.ssltransport import SSLTransport

from gateway.core.http.hosts import join_authority
from gateway.core.values import DEFAULT_PORTS

if TYPE_CHECKING:
    from gateway.credentials.sources.http import Http, Proxy

LARGEST_RESPONSE = 1024 * 1024


class _TooLongError(exceptions.ConnectionError):
    pass


class _BrokenOffError(exceptions.ConnectionError):
    """It was reached, and the exchange then failed."""


class _UntrustedError(exceptions.SSLError):
    pass


@dataclass(slots=True)
class _Progress:
    """How far an exchange has come, which tells whose failure it is."""

    late: threading.Event = field(default_factory=threading.Event)
    at_proxy: bool = False
    reached: bool = False
    address: str | None = None


class _Response(requests.Response):
    address: str | None = None


def explained(error: exceptions.RequestException, url: str, roots: str = "--upstream-ca") -> str:
    """What happened and what to do, after the service's name. `url` and `roots` are settings."""
    match error:
        case exceptions.ProxyError():
            return f"was not asked, because {error}"
        case _TooLongError():
            return f"answered with over {LARGEST_RESPONSE // 2**20} MiB; check {url}"
        case _UntrustedError():
            return f"cannot be verified: {error}; check {url}, or give its CA with {roots}"
        case exceptions.SSLError():
            return f"cannot be reached: {error}; check the scheme and port of {url}"
        case exceptions.ReadTimeout():
            return f"gave {error}; check whether it is overloaded"
        case _BrokenOffError():
            return f"gave no answer that can be read ({error}); check {url}, and its own log"
        case _:
            return f"cannot be reached ({error}); check {url} and the network"


class Session(requests.Session):
    def __init__(self, way: "Http", ca: Path | None) -> None:
        super().__init__()
        self.trust_env = False
        self.headers.update({"Accept-Encoding": "identity", "Connection": "close"})
        self.headers["User-Agent"] = "sandbox-gateway"
        for scheme in DEFAULT_PORTS:
            self.mount(f"{scheme}://", _Adapter(way, ca))

    def get_redirect_target(self, resp: requests.Response) -> None:
        """A redirect would take the secret to a place that no policy names."""


class _Adapter(BaseAdapter):
    def __init__(self, way: "Http", ca: Path | None) -> None:
        super().__init__()
        self._way = way
        self._ca = ca

    def close(self) -> None:
        """Nothing stays open."""

    def send(self, request: requests.PreparedRequest, *_: Any, **__: Any) -> requests.Response:
        """A caller's `verify`, `proxies` and `timeout` change nothing."""
        progress = _Progress()
        failure: exceptions.RequestException | None = None
        try:
            with ExitStack() as stack:
                response = self._exchange(request, stack, progress)
        except exceptions.RequestException as error:
            failure = error
        except (OSError, ValueError, http.client.HTTPException) as error:
            failure = _translated(error, reached=progress.reached)
        if progress.late.is_set():  # Also without a failure: a body that is cut off may look whole.
            failure = exceptions.ReadTimeout(f"no answer within {self._way.timeout:g} s")
        if failure is not None and progress.at_proxy and (proxy := self._way.proxy):
            flag = "--upstream-ca" if isinstance(failure, _UntrustedError) else "--upstream-proxy"
            where = join_authority(proxy.host, proxy.port)
            failure = exceptions.ProxyError(
                f"the upstream proxy at {where} opened no tunnel ({failure}); "
                f"check the proxy, and {flag}"
            )
        if failure is not None:
            raise failure  # Out here, since the first exception may quote a header.
        return response

    def _exchange(
        self, request: requests.PreparedRequest, stack: ExitStack, progress: _Progress
    ) -> requests.Response:
        url = urlsplit(str(request.url))
        host, port = url.hostname or "", url.port or DEFAULT_PORTS[url.scheme]
        connection = http.client.HTTPConnection(host, port)
        connection.default_port = DEFAULT_PORTS[url.scheme]
        stack.callback(connection.close)
        connection.sock = self._dial(host, port, stack, progress)
        progress.at_proxy, progress.reached = False, True
        if url.scheme == "https":
            connection.sock = self._secured(connection.sock, host)
        headers: Any = request.headers
        content: Any = request.body
        connection.request(request.method or "GET", request.path_url, content, headers)
        answer = stack.enter_context(connection.getresponse())
        body = answer.read(LARGEST_RESPONSE + 1)
        if len(body) > LARGEST_RESPONSE:
            raise _TooLongError(f"its answer is over {LARGEST_RESPONSE} bytes long")
        if answer.length:
            raise _BrokenOffError("its answer was cut short")
        response = _Response()
        response.address = progress.address
        response.status_code, response.url = answer.status, str(request.url)
        response.headers = CaseInsensitiveDict(answer.getheaders())
        response.request, response.raw, response.encoding = request, io.BytesIO(body), "utf-8"
        return response

    def _dial(self, host: str, port: int, stack: ExitStack, progress: _Progress) -> Any:
        way, proxy = self._way, self._way.proxy
        host, port = way.routes.get((host, port), (host, port))
        hosts, port = way.addresses or ((host,), port)
        host = hosts[0]
        if proxy is not None and not proxy.resolves:
            host = str(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][4][0])
        progress.at_proxy = proxy is not None
        first_hop = ((proxy.host,), proxy.port) if proxy else (hosts, port)
        wire = stack.enter_context(_connect(*first_hop, way.timeout / 2))
        progress.address = host if proxy else wire.getpeername()[0]
        wire.settimeout(None)
        handle = stack.enter_context(wire.dup())  # TLS takes the first one over.

        def cut_off() -> None:
            progress.late.set()
            with suppress(OSError):
                handle.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(way.timeout, cut_off)
        timer.daemon = True
        timer.start()
        stack.callback(timer.cancel)
        if proxy is not None:
            if proxy.tls:
                wire = stack.enter_context(self._secured(wire, proxy.host))
            _tunnel(wire, proxy, host, port)
        return wire

    def _secured(self, wire: socket.socket, host: str) -> Any:
        try:
            context = self._way.context(self._ca)
        except (OSError, ValueError):
            raise _UntrustedError(f"cannot read a certificate from {self._ca}") from None
        if isinstance(wire, ssl.SSLSocket):
            return SSLTransport(wire, context, host)
        return context.wrap_socket(wire, server_hostname=host)


def _connect(hosts: tuple[str, ...], port: int, timeout: float) -> socket.socket:
    for host in hosts[:-1]:
        with suppress(OSError):
            return socket.create_connection((host, port), timeout)
    return socket.create_connection((hosts[-1], port), timeout)


def _tunnel(wire: socket.socket, proxy: "Proxy", host: str, port: int) -> None:
    target = join_authority(host, port).encode()
    login = b"Proxy-Authorization: %b\r\n" % proxy.authorization if proxy.authorization else b""
    wire.sendall(b"CONNECT %b HTTP/1.1\r\nHost: %b\r\n%b\r\n" % (target, target, login))
    with http.client.HTTPResponse(wire, method="CONNECT") as answer:
        answer.begin()
    if answer.status // 100 != 2:
        raise exceptions.ProxyError(f"it answered {answer.status}")


def _translated(error: Exception, *, reached: bool) -> exceptions.RequestException:
    broken = _BrokenOffError if reached else exceptions.ConnectionError
    match error:
        case ssl.SSLCertVerificationError():
            return _UntrustedError(f"its certificate is not trusted ({error.verify_message})")
        case ssl.SSLError():
            return exceptions.SSLError(f"TLS failed ({error.reason})")
        case TimeoutError():
            return exceptions.ConnectTimeout("no connection in time")
        case socket.gaierror():
            return exceptions.ConnectionError("its name cannot be resolved")
        case OSError(errno=int(number)):
            return broken(os.strerror(number))
        case OSError():
            return broken("it closed the connection without an answer")
        case _:
            return broken("the exchange was not valid HTTP")
