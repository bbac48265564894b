"""Whether spans are sent, and where. Light to import."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit, urlunsplit

from gateway.core.http.traceparent import EXAMPLE, normalise

PER_SECOND = 100

_PATH = "/v1/traces"
_HEADERS = ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS")


@dataclass(frozen=True, slots=True, kw_only=True)
class TracingSettings:
    url: str | None = field(default=None, repr=False)
    """What spans are posted to. None is off."""
    per_second: int = PER_SECOND
    upstreams: tuple[str, ...] = ()
    """The hosts that are sent the gateway's span as their parent."""
    traceparent: str | None = None
    """Of the one sandbox, where there is only one."""
    ca: Path | None = None
    client_certificate: Path | None = None
    client_key: Path | None = None
    secret_variables: frozenset[str] = frozenset()
    warnings: tuple[str, ...] = ()

    @classmethod
    def gather(
        cls,
        endpoint: str | None,
        environ: Mapping[str, str],
        per_second: int = PER_SECOND,
        upstreams: tuple[str, ...] = (),
    ) -> Self:
        """Raises ValueError for a bad `endpoint`.

        The standard variables may be meant for another program, so a bad one is only a warning.
        """
        warnings = []
        url = None if endpoint is None else _traces_url(endpoint)
        if environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
            if url is not None:
                warnings.append("No spans are sent, since OTEL_SDK_DISABLED is true.")
            url = None
        elif url is None:
            try:
                url = _standard_url(environ)
            except ValueError as error:
                warnings.append(f"No spans are sent: {error}.")
        if upstreams and url is None:
            warnings.append("--trace-upstream does nothing while no spans are sent.")
        traceparent = normalise(given := environ.get("TRACEPARENT", ""))
        if traceparent is None and given.strip():
            warnings.append(f"TRACEPARENT is ignored: expected a value such as {EXAMPLE}.")

        def file(name: str) -> Path | None:
            return Path(path) if (path := _variable(environ, name)[1]) else None

        return cls(
            url=url,
            per_second=per_second,
            upstreams=upstreams,
            traceparent=traceparent,
            ca=file("CERTIFICATE"),
            client_certificate=file("CLIENT_CERTIFICATE"),
            client_key=file("CLIENT_KEY"),
            secret_variables=frozenset(name for name in _HEADERS if url or name in environ),
            warnings=tuple(warnings),
        )

    @property
    def secret_files(self) -> list[Path]:
        """Without a file of its own, the key is in the certificate's."""
        key = self.client_key or self.client_certificate
        return [key] if key and self.url else []


def _variable(environ: Mapping[str, str], name: str) -> tuple[str, str]:
    """The variable that counts, and its value. The one for traces comes before the general one."""
    for variable in (f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}"):
        if value := environ.get(variable, "").strip():
            return variable, value
    return "", ""


def _standard_url(environ: Mapping[str, str]) -> str | None:
    variable, endpoint = _variable(environ, "ENDPOINT")
    exporters = environ.get("OTEL_TRACES_EXPORTER", "").lower().replace(",", " ").split()
    if not endpoint or (exporters and "otlp" not in exporters):
        return None
    chooser, protocol = _variable(environ, "PROTOCOL")
    if protocol.lower() == "grpc":
        raise ValueError(
            f"{chooser} is grpc, and the gateway speaks OTLP over HTTP. Give --otlp-endpoint the "
            "collector's HTTP address, usually on port 4318"
        )
    try:
        url = _traces_url(endpoint)
    except ValueError as error:
        raise ValueError(f"{variable}: {error}") from None
    return endpoint if "_TRACES_" in variable else url


def _traces_url(endpoint: str) -> str:
    """No message quotes it, since it may hold a password."""
    try:
        parts = urlsplit(endpoint := endpoint.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[!-~]+", endpoint):
        raise ValueError("expected a URL in ASCII, such as http://collector.example.com:4318")
    if parts.username is not None:
        raise ValueError("the URL has a user name: put credentials in OTEL_EXPORTER_OTLP_HEADERS")
    return urlunsplit(parts._replace(path=parts.path.rstrip("/").removesuffix(_PATH) + _PATH))
