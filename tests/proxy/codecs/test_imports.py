import subprocess
import sys


def test_the_engine_loads_neither_quic_nor_a_second_yaml_library():
    code = "import sys, gateway.server.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "gateway.proxy.codecs.http2.codec" in loaded
    assert {"aioquic", "ruamel"}.isdisjoint(loaded)
