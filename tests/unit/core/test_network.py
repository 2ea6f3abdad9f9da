from urllib.request import _proxy_bypass_macosx_sysconf

import pytest
from yarl import URL

from core import network
from core.network import proxy_for, tls_context


@pytest.mark.parametrize(
    ("url", "variables", "expected"),
    [
        ("https://open.example", {}, None),
        ("https://open.example", {"HTTPS_PROXY": "http://proxy.example:3128"}, "http://proxy.example:3128"),
        ("wss://ws.example", {"https_proxy": "proxy.example:3128"}, "http://proxy.example:3128"),
        ("https://open.example", {"http_proxy": "http://proxy.example"}, None),
        ("https://open.example", {"all_proxy": "http://proxy.example"}, "http://proxy.example"),
        ("https://open.example", {"all_proxy": "socks://proxy.example"}, "socks5://proxy.example:1080"),
        ("https://open.example", {"ALL_PROXY": "socks5h://p.example:7891"}, "socks5://p.example:7891"),
        (
            "https://open.example",
            {"all_proxy": "socks://p.example", "https_proxy": "h.example"},
            "http://h.example",
        ),
        ("https://open.example", {"all_proxy": "socks4://proxy.example"}, None),
        ("http://10.1.2.3:8000", {"all_proxy": "p.example", "no_proxy": "x,10.0.0.0/8"}, None),
        ("http://[fd00::7]", {"all_proxy": "p.example", "no_proxy": "fd00::/8"}, None),
        ("http://11.1.2.3", {"all_proxy": "p.example", "no_proxy": "10.0.0.0/8"}, "http://p.example"),
        ("https://a.open.example", {"all_proxy": "proxy.example", "NO_PROXY": "x, .open.example"}, None),
        (
            "https://reopen.example",
            {"all_proxy": "p.example", "no_proxy": "open.example"},
            "http://p.example",
        ),
        ("https://open.example", {"all_proxy": "proxy.example", "no_proxy": "*"}, None),
        ("http://127.0.0.1:8000", {"all_proxy": "proxy.example"}, None),
        ("http://[::1]:8000", {"all_proxy": "proxy.example"}, None),
        ("http://localhost", {"all_proxy": "proxy.example"}, None),
    ],
)
def test_the_proxy_for_a_host(monkeypatch, url, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert proxy_for(URL(url)) == (expected and URL(expected))


def test_macos_has_exceptions_to_its_own_proxy(monkeypatch):
    system = {"exclude_simple": True, "exceptions": ["*.corp.example"]}
    monkeypatch.setattr(network, "getproxies", lambda: {"https": "http://p.example"})
    monkeypatch.setattr(network, "proxy_bypass", lambda host: _proxy_bypass_macosx_sysconf(host, system))
    urls = [URL(f"https://{host}") for host in ("git.corp.example", "jira", "open.example")]
    assert [bool(proxy_for(url)) for url in urls] == [False, False, True]
    monkeypatch.setenv("https_proxy", "http://p.example")
    assert all(map(proxy_for, urls))


def test_a_python_with_no_certificates_of_its_own_trusts_certifis(monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "none.pem"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    assert tls_context.__wrapped__().cert_store_stats()["x509_ca"] > 50
