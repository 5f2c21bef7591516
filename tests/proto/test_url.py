"""Server URLs as people write them."""

import pytest

from moltzap_proto import ServiceConfigError, server_url
from moltzap_proto.urls import parse_url


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("ws://router.example:7411/ws", "ws://router.example:7411/ws"),
        (" HTTP://Router.Example:7411/ \n", "ws://router.example:7411/ws"),
        ("http://router.example", "ws://router.example:80/ws"),
        ("https://router.example/ws/", "wss://router.example:443/ws"),
        ("wss://router.example/behind/proxy", "wss://router.example:443/behind/proxy/ws"),
        ("ws://router.example/news", "ws://router.example:80/news/ws"),
        ("ws://[::1]:7411", "ws://[::1]:7411/ws"),
        ("wss://bücher.example", "wss://xn--bcher-kva.example:443/ws"),
    ],
)
def test_a_url_is_normalised(written, meant):
    assert str(parse_url(written)) == meant
    assert parse_url(meant) == parse_url(written)


@pytest.mark.parametrize(
    "written",
    [
        "",
        "router.example:7411",
        "ftp://router.example",
        "ws://",
        "ws://router.example:0",
        "ws://router.example:",
        "ws://router.example:65536",
        "ws://router.example:port",
        "ws://router.example/?a=b",
        "ws://router.example/a b",
        "ws://router example",
        "ws://[::1",
        "ws://" + "a" * 64 + ".example",
        "ws://\ud800",
    ],
    ids=ascii,
)
def test_anything_else_is_refused_with_the_right_shape(written):
    with pytest.raises(ServiceConfigError, match="write ws://HOST:PORT"):
        parse_url(written)


def test_a_password_is_refused_and_not_repeated():
    with pytest.raises(ServiceConfigError) as raised:
        parse_url("wss://alice:hunter2@router.example")
    assert "hunter2" not in str(raised.value)


def test_a_listening_address_gives_a_url_that_leads_back_to_it():
    url = parse_url(server_url("::1", 7411, tls=True))
    assert (url.host, url.port, url.tls) == ("::1", 7411, True)
