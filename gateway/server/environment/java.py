"""JAVA_TOOL_OPTIONS. Java reads neither the proxy variables nor a PEM bundle.

Nor does it take a proxy's password from any property, so a grant's options load ProxyAgent.java.
Its jar follows the trust store in one file: PKCS#12 is read from the start and a jar from the end,
and a harness has no third file to bring into the sandbox.
"""

import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from urllib.parse import urlsplit

# The JVM splits at white space. Either kind of quote may open anywhere, and nothing escapes.
_OPTION = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""", re.ASCII)


def tool_options(
    proxy_url: str, store: PurePath, inherited: str, direct: Sequence[str] = ()
) -> str:
    """The inherited options, with ours in place of any that set the same property."""
    proxy = urlsplit(proxy_url)
    ours = {
        "-Dhttp.proxyHost": proxy.hostname,
        "-Dhttp.proxyPort": proxy.port,
        "-Dhttps.proxyHost": proxy.hostname,
        "-Dhttps.proxyPort": proxy.port,
        "-Dhttp.nonProxyHosts": "|".join(f"[{host}]" if ":" in host else host for host in direct),
        "-Djavax.net.ssl.trustStore": store,
        "-Djavax.net.ssl.trustStoreType": "PKCS12",
        "-Djavax.net.ssl.trustStorePassword": "",
    }
    kept = [option for option in _OPTION.findall(inherited) if _name(option) not in ours]
    # To -javaagent, a `=` ends the path.
    if proxy.password and proxy.scheme == "http" and "=" not in str(store):
        kept.append(f"-javaagent:{_quoted(str(store))}")
    return " ".join([*kept, *(f"{name}={_quoted(str(value))}" for name, value in ours.items())])


def agent_jar() -> bytes:
    return Path(__file__).with_name("proxy-agent.jar").read_bytes()


def _name(option: str) -> str:
    return re.sub("[\"']", "", option).partition("=")[0]


def _quoted(value: str) -> str:
    if not re.search(r"""[\s"']""", value):
        return value
    return '"' + value.replace('"', '"\'"\'"') + '"'
