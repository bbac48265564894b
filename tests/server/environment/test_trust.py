import ssl
from pathlib import Path

import certifi
import pytest
from cryptography.hazmat.primitives.serialization import Encoding, pkcs12

from gateway.server.environment.trust import gather
from tests.e2e.kit.pki import Authority


@pytest.fixture
def new_root(tmp_path):
    return lambda: Authority(tmp_path).certificate.read_text()


def trusted(pem):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=pem)
    return set(context.get_ca_certs(binary_form=True))


def inheriting(tmp_path, ca, content, variable="SSL_CERT_FILE", warn=pytest.fail):
    file = tmp_path / "inherited.pem"
    file.write_bytes(content)
    return gather(ca.encode(), {variable: str(file)}, warn)


@pytest.mark.filterwarnings("ignore:Parsed a serial number")  # Some old public roots have 0.
@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "NPM_CONFIG_CAFILE"])
def test_bundle_and_java_store_hold_public_roots_the_users_and_the_ca(tmp_path, new_root, variable):
    ca, own = new_root(), new_root()
    bundle = inheriting(tmp_path, ca, own.encode(), variable)
    public = Path(certifi.where()).read_text("ascii", "ignore")
    assert trusted(bundle.pem().decode()) >= trusted(public + own + ca)
    store = pkcs12.load_pkcs12(bundle.java_store(), None)
    in_store = {entry.certificate.public_bytes(Encoding.DER) for entry in store.additional_certs}
    assert in_store >= trusted(own + ca)
    assert len(in_store) > 100


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_root_saved_on_windows_gives_the_same_bundle(tmp_path, new_root, encoding):
    ca, own = new_root(), new_root()
    saved = own.replace("\n", "\r\n").encode(encoding)
    assert inheriting(tmp_path, ca, saved) == inheriting(tmp_path, ca, own.encode())


@pytest.mark.parametrize("body", ["AAAA", "A", ""])
def test_damaged_certificate_does_not_spoil_the_bundle(tmp_path, new_root, body):
    ca, own = new_root(), new_root()
    damaged = f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n{own}"
    assert inheriting(tmp_path, ca, damaged.encode()) == inheriting(tmp_path, ca, own.encode())


def test_earlier_gateways_ca_is_not_inherited(tmp_path, new_root):
    earlier, ca, own = new_root(), new_root(), new_root()
    first = inheriting(tmp_path, earlier, own.encode())
    assert inheriting(tmp_path, ca, first.pem()) == inheriting(tmp_path, ca, own.encode())


def test_inherited_file_that_is_missing_or_not_pem_is_named(tmp_path, new_root):
    warnings = []
    gather(new_root().encode(), {"PIP_CERT": str(tmp_path / "gone")}, warnings.append)
    inheriting(tmp_path, new_root(), b"\x30\x82", warn=warnings.append)
    missing, not_pem = warnings
    assert "PIP_CERT" in missing and "No such file" in missing
    assert "SSL_CERT_FILE" in not_pem and "no PEM certificate" in not_pem
