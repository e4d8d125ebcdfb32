"""Separates credentials from URLs, since libraries repeat a URL in their errors and logs."""

import os
import re
from urllib.parse import unquote


def split_login(url: str) -> tuple[str, str]:
    """Returns the URL without its login, and the login as "user:password", which may be empty.

    The login ends at the last @, so a password may contain an unescaped /, ? or #.
    """
    scheme, separator, remainder = url.partition("://")
    if not separator:
        scheme, remainder = "", url
    login, _, address = remainder.rpartition("@")
    return f"{scheme}{separator}{address}", unquote(login)


def configure_mlflow_login(url: str) -> str:
    """Moves an HTTP URL's login into MLflow's environment variables, and returns the remainder."""
    address, login = split_login(url)
    if not (login and url.lower().startswith(("http://", "https://"))):
        return url
    username, _, password = login.partition(":")
    os.environ.update(MLFLOW_TRACKING_USERNAME=username, MLFLOW_TRACKING_PASSWORD=password)
    return address


def redact_url(url: str) -> str:
    """Masks the login and all parameters, since cameras also accept passwords as parameters."""
    scheme, scheme_separator, remainder = url.partition("://")
    if not scheme_separator:
        return url
    login, login_separator, address = remainder.rpartition("@")
    if "=" in login:  # the @ may be inside a parameter
        return f"{scheme}://***"
    host_and_path, *parameters = re.split(r"[?#;]|(?<=/)[^/?#;]*=", address, maxsplit=1)
    return f"{scheme}://{'***@' * len(login_separator)}{host_and_path}{'***' * len(parameters)}"
