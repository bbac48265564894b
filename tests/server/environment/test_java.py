import io
import os
import subprocess
import zipfile
from pathlib import Path, PurePath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.server.environment import java
from gateway.server.environment.java import agent_jar, tool_options

PROXY = "http://127.0.0.1:3128"


@pytest.mark.parametrize("store", ["/plain.p12", '/a b/it\'s "c" $d\\.p12'])
def test_jvm_reads_our_properties_and_the_users_other_ones(store):
    inherited = "-Dmine='a b' \"-Dhttp.nonProxyHosts=*\" -Djavax.net.ssl.trustStorePassword=old"
    options = tool_options(PROXY, PurePath(store), inherited)
    shown = subprocess.run(
        ["java", "-XshowSettings:properties", "-version"],
        env=os.environ | {"JAVA_TOOL_OPTIONS": options},
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    assert {
        "mine = a b",
        "https.proxyHost = 127.0.0.1",
        "https.proxyPort = 3128",
        "http.nonProxyHosts =",
        f"javax.net.ssl.trustStore = {store}",
        "javax.net.ssl.trustStorePassword =",
    } <= {line.strip() for line in shown.splitlines()}


@given(st.text("a /'\"=-D\t"))
def test_options_from_an_earlier_gateway_are_replaced_whole(path):
    earlier = tool_options("http://[::1]:1", PurePath(path), "-Xmx1g")
    store = PurePath("/new.p12")
    assert tool_options(PROXY, store, earlier) == tool_options(PROXY, store, "-Xmx1g")


def test_agent_jar_was_built_from_the_present_source():
    built_from = zipfile.ZipFile(io.BytesIO(agent_jar())).read("ProxyAgent.java")
    source = Path(java.__file__).with_name("ProxyAgent.java").read_bytes()
    assert built_from == source, "run scripts/build-java-agent"
