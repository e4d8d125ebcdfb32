"""Which directories become a workspace, and what its path may contain."""

import stat
from importlib.metadata import version

import pytest

from kithface.operations.promotion import PromotionService
from kithface.workspace import Workspace
from tests.support.cli import CliRunner
from tests.support.dataset_layouts import write_directory


def test_version_flag_prints_the_installed_version(tmp_path):
    assert CliRunner(tmp_path).run("--version").stdout.strip() == version("kithface")


@pytest.mark.parametrize("file_name", ["scratch/thesis.tex", "mlflow.db"])
def test_directory_with_other_files_is_rejected_and_unchanged(tmp_path, file_name):
    home = write_directory(tmp_path / "project", {file_name: b"user data"})
    home.chmod(0o755)
    expected_paths = list(home.rglob("*"))
    assert "not a Kithface workspace" in CliRunner(home).get_error("up")
    assert list(home.rglob("*")) == expected_paths
    assert stat.S_IMODE(home.stat().st_mode) == 0o755


def test_empty_file_system_is_accepted(tmp_path):
    (tmp_path / "lost+found").mkdir()
    assert CliRunner(tmp_path)("token", "list") == {"tokens": []}
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700


@pytest.mark.slow
def test_up_keeps_user_files_in_scratch(tmp_path):
    kithface = CliRunner(tmp_path)
    kithface("token", "list")
    user_files = dict.fromkeys(("notes.txt", "kithface-notes/a.txt"), b"user data")
    write_directory(tmp_path / "scratch", user_files)
    assert "kithface model add" in kithface.get_error("up")
    assert len(list(tmp_path.glob("scratch/**/*.txt"))) == 2


@pytest.mark.slow
def test_registry_stays_in_a_workspace_whose_path_has_url_syntax(encoder_file, tmp_path):
    original, restored = CliRunner(tmp_path / "a%20b"), CliRunner(tmp_path / "c?d#e")
    original("model", "add", encoder_file)
    original("backup", tmp_path / "backup.zip")
    assert {path.name for path in tmp_path.iterdir()} == {"a%20b", "backup.zip"}
    restored("restore", tmp_path / "backup.zip")
    assert len(restored("model", "list")["models"]) == 1
    assert {path.name for path in tmp_path.iterdir()} == {"a%20b", "backup.zip", "c?d#e"}


@pytest.mark.slow
def test_verify_reports_a_served_version_that_the_registry_lacks(encoder_file, tmp_path):
    kithface = CliRunner(tmp_path)
    kithface("model", "add", encoder_file)
    PromotionService(Workspace.open(tmp_path)).reconcile_gallery()
    (tmp_path / "mlflow.db").unlink()
    assert "version 1" in kithface.get_error("audit", "verify")
