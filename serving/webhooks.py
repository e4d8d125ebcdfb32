"""Sends decisions to each webhook, in order, signed as the Standard Webhooks convention says."""

import threading
from datetime import UTC, datetime

import httpx
import standardwebhooks
from sqlalchemy import Engine

from kithface.common.proxies import is_proxy_exempt
from kithface.schema import Stored
from kithface.store.decision_queries import search_decisions
from kithface.store.webhooks import Webhook, WebhookRepository

_POLL_SECONDS = 0.2
_MAX_BACKOFF_SECONDS = 60


class WebhookDispatcher:
    """A thread for each webhook, so that one which is down delays no other."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._webhooks = engine, WebhookRepository(engine)
        self._senders: dict[str, tuple[threading.Thread, threading.Event]] = {}

    def sync(self) -> None:
        expected = {webhook.id: webhook for webhook in self._webhooks.list_all()}
        for webhook_id, (thread, stop) in list(self._senders.items()):
            if webhook_id not in expected or not thread.is_alive():
                stop.set()
                del self._senders[webhook_id]
        for webhook_id in expected.keys() - self._senders.keys():
            stop = threading.Event()
            thread = threading.Thread(
                target=self._deliver_decisions, args=[expected[webhook_id], stop], daemon=True
            )
            thread.start()
            self._senders[webhook_id] = thread, stop

    def _deliver_decisions(self, webhook: Webhook, stop: threading.Event) -> None:
        delivered, failure_count = webhook.delivered, 0
        # With a transport of its own, a client uses no proxy.
        transport = httpx.HTTPTransport() if is_proxy_exempt(webhook.url) else None
        with httpx.Client(timeout=10, transport=transport) as client:
            while not stop.is_set():
                # Read again for each attempt, so that a person forgotten since is not named.
                if not (page := search_decisions(self._engine, 1, after=delivered)):
                    stop.wait(_POLL_SECONDS)
                    continue
                if error := _post_decision(client, webhook, page[0]):
                    failure_count += 1
                else:
                    delivered, failure_count = page[0].changed, 0
                self._webhooks.record_delivery(webhook, delivered, error)
                if failure_count:
                    stop.wait(min(2 ** min(failure_count - 1, 10), _MAX_BACKOFF_SECONDS))


def _post_decision(client: httpx.Client, webhook: Webhook, decision: Stored) -> str | None:
    """Returns None, or an error message that does not contain the URL."""
    message_id, now = f"{decision.id}-{decision.changed}", datetime.now(UTC)
    body = decision.model_dump_json()
    headers = {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(webhook.secret).sign(message_id, now, body),
    }
    try:
        with client.stream("POST", webhook.url, content=body, headers=headers) as response:
            return None if response.is_success else f"It answered {response.status_code}."
    except httpx.HTTPError as error:
        return f"It could not be reached: {type(error).__name__}."
