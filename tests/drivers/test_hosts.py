"""Which hosts are this computer, for the link, a model's server and a webhook alike."""

import pytest

from moltzap_drivers.io.hosts import is_loopback, is_this_computer


@pytest.mark.parametrize("host", ["127.0.0.2", "::1", "LocalHost"])
def test_loopback_is_this_computer(host):
    assert is_loopback(host) and is_this_computer(host)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "hooks.localhost."])
def test_what_a_server_prints_gets_no_proxy_but_is_not_safe_to_listen_on(host):
    assert is_this_computer(host) and not is_loopback(host)


@pytest.mark.parametrize("host", ["", "192.0.2.1", "notlocalhost", "localhost.example"])
def test_any_other_host_is_elsewhere(host):
    assert not is_this_computer(host)
