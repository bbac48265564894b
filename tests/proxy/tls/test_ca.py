import os
import ssl
import subprocess
import time
from contextlib import suppress

import pytest
from cryptography import x509

from gateway.proxy.tls.ca import CertificateAuthority, UnusableAuthority, new_authority
from tests.e2e.kit.upstream import Upstream

OWN = new_authority(time.time())
LONG_NAME = ".".join(["a" * 60] * 3) + ".example"
EC = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-384")
CA = ("basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign")


def handshake(ca, host, server=None):
    """The client's side, after verifying as strictly as Python 3.13 does."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=ca.trusted.decode())
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["http/1.1", "h2"])
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = context.wrap_bio(down, up, server_hostname=host)
    for side in (client, (server or ca.context(host)).wrap_bio(up, down, server_side=True)):
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()
    return client


def leaf(ca, host):
    return x509.load_der_x509_certificate(handshake(ca, host).getpeercert(binary_form=True))


@pytest.fixture
def openssl(tmp_path):
    """Makes a certificate and its key as an operator would."""
    (tmp_path / "empty.cnf").touch()

    def make(name, key=EC, extensions=CA, issuer=None, lock=("-nodes",)):
        command = ["openssl", "req", "-x509", "-config", "empty.cnf", "-subj", f"/CN={name}"]
        command += [*key, *lock, "-keyout", f"{name}.key", "-out", f"{name}.pem", "-days", "9"]
        command += ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key"] if issuer else []
        command += [word for extension in extensions for word in ("-addext", extension)]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        return (tmp_path / f"{name}.pem").read_bytes(), (tmp_path / f"{name}.key").read_bytes()

    return make


def test_nothing_follows_the_handshake_for_a_threaded_client_to_read_while_it_writes():
    ca = CertificateAuthority(OWN, OWN)
    context = ssl.create_default_context(cadata=ca.trusted.decode())
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = context.wrap_bio(down, up, server_hostname="a.example")
    server = ca.context("a.example").wrap_bio(up, down, server_side=True)
    for side in (client, server, client):
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    server.do_handshake()
    assert server.version() == "TLSv1.3"
    assert down.read() == b""


@pytest.mark.parametrize(
    "host", ["a.example", "localhost", LONG_NAME, "a_b.example", "192.0.2.1", "2001:db8::1"]
)
def test_a_leaf_passes_strict_verification_for_its_host_alone(host):
    ca = CertificateAuthority(OWN, OWN)
    assert handshake(ca, host).selected_alpn_protocol() == "h2"
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        handshake(ca, "other.example", ca.context(host))
    assert ca.warnings == []


@pytest.mark.parametrize("memfd", [True, False])
def test_contexts_are_made_with_or_without_memfd_and_leak_no_descriptor(monkeypatch, memfd):
    if not memfd:
        monkeypatch.delattr(os, "memfd_create", raising=False)
    ca = CertificateAuthority(OWN, OWN)
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    for number in range(50):
        assert handshake(ca, f"{number}.example").version() == "TLSv1.3"
    assert len(os.listdir("/dev/fd")) < before + 25  # noqa: PTH208


def test_leaves_have_a_key_that_no_other_process_has():
    first, second = CertificateAuthority(OWN, OWN), CertificateAuthority(OWN, OWN)
    key = leaf(first, "a.example").public_key()
    assert key != leaf(second, "a.example").public_key()
    assert key != x509.load_pem_x509_certificate(first.trusted).public_key()
    assert b"PRIVATE" not in first.trusted


def test_a_leaf_is_kept_for_half_its_life_and_then_reissued():
    now = start = int(time.time())
    ca = CertificateAuthority(OWN, OWN, leaf_lifetime=600, clock=lambda: now)
    first = leaf(ca, "a.example")
    assert first.not_valid_after_utc.timestamp() == start + 600
    now = start + 299
    assert leaf(ca, "a.example") == first
    now = start + 300
    assert leaf(ca, "a.example").not_valid_after_utc.timestamp() == start + 900
    now = start - 5
    assert leaf(ca, "a.example").not_valid_after_utc.timestamp() == start + 595


def test_the_cache_is_bounded_and_keeps_what_is_in_use():
    ca = CertificateAuthority(OWN, OWN)
    used, unused = ca.context("used.example"), ca.context("unused.example")
    for number in range(300):
        ca.context(f"{number}.example")
        assert ca.context("used.example") is used
    assert ca.context("unused.example") is not unused


@pytest.mark.parametrize("key", [EC, ("-newkey", "rsa:2048")], ids=["ec", "rsa"])
@pytest.mark.parametrize("order", [1, -1])
def test_an_intermediate_is_sent_along_and_its_root_is_trusted(openssl, key, order):
    root, _ = openssl("root")
    middle, middle_key = openssl("middle", key, issuer="root")
    ca = CertificateAuthority(b"".join([middle, root][::order]), middle_key)
    assert (ca.trusted, ca.warnings) == (root, [])
    assert leaf(ca, "a.example").issuer.rfc4514_string() == "CN=middle"


def test_files_with_a_byte_order_mark_and_crlf_are_read(openssl):
    certificate, key = openssl("root")
    saved = [b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n") for pem in (certificate, key)]
    assert CertificateAuthority(*saved).trusted == certificate


def test_a_ca_that_only_some_clients_take_earns_a_warning(openssl):
    [lax] = CertificateAuthority(*openssl("root", extensions=CA[:1])).warnings
    assert "Python 3.13" in lax
    [rootless] = CertificateAuthority(*openssl("middle", issuer="root")).warnings
    assert "is not a root" in rootless


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extensions": ["basicConstraints=CA:FALSE"]}, "is not a CA"),
        ({"extensions": [CA[0], "keyUsage=digitalSignature"]}, "lacks keyCertSign"),
        ({"extensions": [*CA, "extendedKeyUsage=clientAuth"]}, "lacks serverAuth"),
        ({"key": ("-newkey", "rsa:1024")}, "2048 bits"),
        ({"key": ("-newkey", "ed25519")}, "neither RSA nor EC"),
        ({"lock": ("-passout", "pass:secret")}, "is encrypted"),
    ],
)
def test_an_unfit_ca_is_refused_with_the_cause(openssl, options, message):
    with pytest.raises(UnusableAuthority, match=message):
        CertificateAuthority(*openssl("root", **options))


def test_mixed_up_files_are_refused_with_the_cause(openssl):
    certificate, key = openssl("root")
    for files, message in [
        ((key, key), "no certificate"),
        ((certificate, certificate), "no private key"),
        ((certificate, OWN), "does not belong"),
        ((certificate + OWN, key), "not part of the CA's chain"),
    ]:
        with pytest.raises(UnusableAuthority, match=message):
            CertificateAuthority(*files)


@pytest.mark.parametrize(("days", "message"), [(4000, "expired on"), (-2, "not valid before")])
def test_a_ca_outside_its_dates_is_refused(days, message):
    with pytest.raises(UnusableAuthority, match=message):
        CertificateAuthority(OWN, OWN, clock=lambda: time.time() + days * 86400)


NODE = """
const [port, servername] = process.argv.slice(1);
const options = {host: "127.0.0.1", port, servername, ca: fs.readFileSync("ca.pem")};
tls.connect(options, function () { console.log(this.authorized); this.destroy(); });
"""


@pytest.mark.parametrize("host", [LONG_NAME, "a_b.example"])
def test_node_accepts_leaves_for_unusual_names(tmp_path, host):
    ca = CertificateAuthority(OWN, OWN)
    (tmp_path / "ca.pem").write_bytes(ca.trusted)
    with Upstream(ca.context(host)) as server:
        command = ["node", "--eval", NODE, str(server.port), host]
        assert subprocess.check_output(command, cwd=tmp_path) == b"true\n"
