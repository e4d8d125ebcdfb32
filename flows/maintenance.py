"""The maintenance flows. Each calls a route of the service, whose actors make the writes."""

import os

import httpx
from prefect import flow

from kithface.workspace import Workspace

API_URL_VARIABLE = "KITHFACE_API_URL"
"""The environment variable in which these flows find the service."""


@flow(name="heal")
def heal_gallery() -> int:
    """Removes learned members that no longer match their own person."""
    return _call_maintenance_route("heal")


@flow(name="retention")
def enforce_retention() -> int:
    """Erases people whose enrolment has expired, and old decisions with their updates."""
    return _call_maintenance_route("expire")


def _call_maintenance_route(route: str) -> int:
    headers = {"Authorization": f"Bearer {Workspace.open().get_owner_token()}"}
    url = f"{os.environ[API_URL_VARIABLE]}/v1/{route}"
    response = httpx.post(url, headers=headers, timeout=3600, trust_env=False)
    return len(response.raise_for_status().json()["dropped"])
