import pytest

from gateway.proxy.upstream.routing import Route, UpstreamProxy


def test_route_is_read_in_canonical_form():
    assert Route.parse("API.example.com.:443=[::1]:8443") == Route(
        "api.example.com", 443, "::1", 8443
    )


@pytest.mark.parametrize("text", ["a:443", "a=b:1", "a:443=b", "a:443:b:8443"])
def test_route_without_both_ports_shows_the_form(text):
    with pytest.raises(ValueError, match="HOST:PORT=ADDR:PORT"):
        Route.parse(text)


def test_proxy_password_is_decoded_and_never_shown():
    proxy = UpstreamProxy.parse("https://me:p%40ss@proxy.example.com")
    assert (proxy.port, proxy.tls, proxy.authorization) == (443, True, b"Basic bWU6cEBzcw==")
    assert "bWU6" not in repr(proxy)


@pytest.mark.parametrize("url", ["me:hunter2@a:1", "socks5://me:hunter2@a", "http://me:hunter2/@a"])
def test_bad_proxy_url_is_refused_without_its_password(url):
    with pytest.raises(ValueError, match="expected") as caught:
        UpstreamProxy.parse(url)
    assert "hunter2" not in str(caught.value)
