import pytest
from cryptography.hazmat.primitives import serialization as pem

from gateway.server.settings import StartError
from gateway.server.startup import admin_tls
from tests.e2e.kit.pki import Authority


def test_only_the_certificate_is_announced_from_a_file_that_has_the_key_too(tmp_path):
    certificate, key = Authority(tmp_path).issue("localhost")
    both = tmp_path / "both.pem"
    content = key.read_bytes() + certificate.read_bytes()
    both.write_bytes(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"))
    assert admin_tls(both, both).certificate == certificate.read_text()


def test_files_that_cannot_serve_are_refused_with_the_cause(tmp_path):
    authority = Authority(tmp_path)
    certificate, key = authority.issue("localhost")
    locked = tmp_path / "locked.key"
    locked.write_bytes(
        pem.load_pem_private_key(key.read_bytes(), None).private_bytes(
            pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.BestAvailableEncryption(b"word")
        )
    )
    for files, cause in (
        ((tmp_path / "none", key), "cannot read --admin-tls-cert"),
        ((key, key), "holds no certificate"),
        ((certificate, certificate), "holds no private key"),
        ((certificate, authority.key), "belongs together"),
        ((certificate, locked), "has a password"),
        (authority.issue("localhost", expired=True), "expired on"),
    ):
        with pytest.raises(StartError, match=cause):
            admin_tls(*files)
