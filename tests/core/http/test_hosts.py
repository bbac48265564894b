import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.http.hosts import canonical_host, is_address, join_authority, split_authority


@pytest.mark.parametrize(
    ("text", "host"),
    [
        ("Denied.Example.", "denied.example"),
        ("bücher.example", "xn--bcher-kva.example"),
        ("\uff44enied\u3002example", "denied.example"),
        ("_dmarc.example.com", "_dmarc.example.com"),
        ("192.0.2.1.", "192.0.2.1"),
        ("[2001:DB8:0::1]", "2001:db8::1"),
        ("[::ffff:c000:201]", "192.0.2.1"),
    ],
)
def test_each_spelling_gives_the_one_host(text, host):
    assert canonical_host(text) == host


@pytest.mark.parametrize(
    "text",
    [
        *("", ".", "a..b", "example.com..", ".example.com", "a b", "a/b", "a@b", "a%2eb", "a\n"),
        *("2130706433", "0x7f.1", "127.1", "127.0.0.01", "0x7f000001", "a.0x", "1.2.3.256"),
        *("[fe80::1%eth0]", "[::g]", "a" * 64 + ".com", "a." * 130 + "com"),
    ],
)
def test_host_that_resolvers_could_read_differently_is_refused(text):
    with pytest.raises(ValueError, match=r"host|address"):
        canonical_host(text)


@pytest.mark.parametrize(
    "text", ["a:0", "a:65536", "a:-1", "a:1:2", "::1", "[a]", "a:\u0661", ":1"]
)
def test_bad_authority_is_refused(text):
    with pytest.raises(ValueError, match=r"port|host"):
        split_authority(text)


@given(st.text("aZ09.-_:[]xü\u3002", max_size=12) | st.ip_addresses().map(str))
def test_canonical_host_is_its_own_canonical_form(text):
    try:
        host = canonical_host(text)
    except ValueError:
        return
    assert canonical_host(host) == host
    assert split_authority(join_authority(host, 8443)) == (host, 8443)


@given(st.ip_addresses())
def test_addresses_are_told_from_names(address):
    assert is_address(canonical_host(str(address)))
    assert not is_address(canonical_host(f"{int(address) % 256}.example"))
