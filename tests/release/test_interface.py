from ast import literal_eval

import pytest

from tests.release.interface import SNAPSHOT_FILE, list_interface_entries


def is_relaxed(entry, entries):
    """Whether `entry` lists required arguments, of which some are now optional."""
    subject, separator, names = entry.partition(" requires ")
    prefix = subject + separator
    current_lists = [e.removeprefix(prefix) for e in entries if separator and e.startswith(prefix)]
    return any(set(literal_eval(current)) < set(literal_eval(names)) for current in current_lists)


@pytest.fixture(scope="module")
def entries():
    return list_interface_entries()


def test_nothing_is_removed_from_the_public_interface(entries):
    missing = set(SNAPSHOT_FILE.read_text().splitlines()) - entries
    assert sorted(entry for entry in missing if not is_relaxed(entry, entries)) == []


def test_additions_are_in_the_snapshot(entries):
    additions = sorted(entries - set(SNAPSHOT_FILE.read_text().splitlines()))
    assert additions == [], "Run `python -m tests.release.interface`."
