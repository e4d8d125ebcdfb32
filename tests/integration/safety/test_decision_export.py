"""Paging through decisions while a review changes their sequence numbers."""

import csv
import sqlite3
from contextlib import closing

import pytest

from kithface import Client
from tests.support.local_service import run_local_service

INSERT_DECISION = """
    INSERT INTO decisions (id, changed, first_seen, last_seen, final, camera, camera_key,
        person, score, threshold, model, gallery, members)
    VALUES (?, ?, '2999-01-01 00:00:00.000000', '2999-01-01 00:00:00.000000', 1, ?, 'door',
        'someone', 0.9, 0.5, 1, 1, '')
"""


@pytest.fixture
def kithface(home):
    with run_local_service(home) as kithface:
        yield kithface


def insert_decisions(home, count, camera_name="Door"):
    """Returns their ids in ascending order. An export lists the first one last."""
    decision_ids = [f"{number:032}" for number in range(count)]
    rows = [(decision_id, int(decision_id) + 1, camera_name) for decision_id in decision_ids]
    with closing(sqlite3.connect(home / "kithface.db", timeout=60)) as database, database:
        database.executemany(INSERT_DECISION, rows)
        database.execute("UPDATE gallery SET news = news + ?", [count])
    return decision_ids


def read_with_concurrent_review(kithface, items, decision_id):
    first_item = next(items)
    with kithface.connect_http() as api:
        response = api.post(f"/decisions/{decision_id}/review", json={"verdict": "confirmed"})
        response.raise_for_status()
    return [first_item, *items]


def test_csv_export_lists_a_concurrently_reviewed_decision_once(kithface):
    # These 20 MB exceed the socket buffers, so the server is still paging during the review.
    decision_ids = insert_decisions(kithface.home, 10_000, "Door".ljust(2000, "."))
    with (
        kithface.connect_http() as api,
        api.stream("GET", "/decisions.csv", params={"camera": "door"}) as response,
    ):
        lines = response.iter_lines()
        next(lines)
        rows = read_with_concurrent_review(kithface, csv.reader(lines), decision_ids[0])
    assert sorted(row[0] for row in rows) == decision_ids


def test_client_lists_a_concurrently_reviewed_decision_once(kithface):
    decision_ids = insert_decisions(kithface.home, 250)
    url, token = kithface.environment["KITHFACE_URL"], kithface.environment["KITHFACE_TOKEN"]
    with Client(url, token) as client:
        decisions = client.decisions(camera="door")
        decisions = read_with_concurrent_review(kithface, decisions, decision_ids[0])
    assert sorted(decision.id for decision in decisions) == decision_ids
