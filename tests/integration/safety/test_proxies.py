import httpx
import pytest

from kithface.common.proxies import add_proxy_exemptions, is_proxy_exempt


@pytest.mark.parametrize(
    ("entries", "url", "expected"),
    [
        ("alarm.test", "http://user:password@alarm.test:8080/key", True),
        ("other.test, .site.test", "http://Alarm.Site.test/", True),
        ("*.site.test", "http://alarm.site.test/", True),
        ("alarm.test:8080", "http://alarm.test:8080/", True),
        ("192.0.2.0/24", "http://192.0.2.7/", True),
        ("2001:db8::/32", "http://[2001:db8::7]:8080/", True),
        ("*", "https://alarm.test/", True),
        ("site.test", "http://othersite.test/", False),
        ("192.0.2.0/24", "http://198.51.100.7/", False),
        ("", "http://alarm.test/", False),
    ],
)
@pytest.mark.parametrize("variable", ["no_proxy", "NO_PROXY"])
def test_adding_loopback_preserves_the_exemptions(monkeypatch, variable, entries, url, expected):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, entries if name == variable else "")
    add_proxy_exemptions("127.0.0.1")
    assert is_proxy_exempt(url) == expected
    assert is_proxy_exempt("http://127.0.0.1:8470/")
    httpx.Client().close()  # it raises if it cannot parse an entry
