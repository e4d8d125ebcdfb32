"""Calls the REST API of a running service's Prefect server."""

from prefect.client.base import PrefectHttpxSyncClient


def connect_prefect(kithface):
    url, token = kithface("status")["prefect_url"], (kithface.home / "token").read_text()
    # This client retries the 503 with which Prefect reports that its SQLite file is locked.
    return PrefectHttpxSyncClient(
        base_url=f"{url}/api", auth=("kithface", token), timeout=240, trust_env=False
    )


def list_deployments(prefect):
    return prefect.post("/deployments/filter").raise_for_status().json()
