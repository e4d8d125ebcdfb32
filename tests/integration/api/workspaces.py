"""Copies of prepared workspaces, which isolate the tests that write."""

from contextlib import contextmanager

from tests.support.cli import CliRunner
from tests.support.local_service import run_local_service
from tests.support.shared_data import DETECTOR_FILE
from tests.support.workspace_copy import copy_workspace


def create_workspace(home, encoder_file):
    CliRunner(home)("model", "add", encoder_file, "--detector", DETECTOR_FILE)
    with run_local_service(home):  # builds the empty gallery
        return home


@contextmanager
def serve_copy(source, destination, **settings):
    with run_local_service(copy_workspace(source, destination), **settings) as kithface:
        yield kithface
