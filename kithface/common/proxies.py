"""The hosts that `no_proxy` and `NO_PROXY` exempt. An entry in either variable counts."""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]


def add_proxy_exemptions(*hosts: str) -> None:
    """Applies to this process and its children."""
    entries = list(dict.fromkeys([*_read_entries(), *hosts]))
    os.environ["NO_PROXY"] = ",".join(entries)
    # Libraries read the lower-case variable first, and httpx cannot parse an IPv6 network.
    parsable = [entry for entry in entries if not ("/" in entry and entry.count(":") > 1)]
    os.environ["no_proxy"] = "*" if "*" in entries else ",".join(parsable)


def is_proxy_exempt(url: str) -> bool:
    """Unlike httpx, this matches an address against networks such as 10.0.0.0/8."""
    entries, parts = _read_entries(), urlsplit(url)
    for entry in entries:
        with suppress(ValueError):
            if ip_address(parts.hostname or "") in ip_network(entry, strict=False):
                return True
    host_names = ",".join(entry.removeprefix("*") for entry in entries)
    host_and_port = parts.netloc.rpartition("@")[2]
    return "*" in entries or bool(proxy_bypass_environment(host_and_port, {"no": host_names}))


def _read_entries() -> list[str]:
    values = (os.environ.get(name, "") for name in ("no_proxy", "NO_PROXY"))
    return " ".join(values).replace(",", " ").split()
