"""The state of the files after a power failure or a killed process."""

import re
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support.cli import CliRunner
from tests.support.servers import skip_unless
from tests.support.synthetic_data import write_synthetic_images

KILLED_WRITER = """
import os, pathlib, signal, sys
from kithface.common.files import create_private_file

os.O_TMPFILE = os.O_DIRECTORY  # what the flag means to a kernel that lacks it
with create_private_file(pathlib.Path(sys.argv[1])) as file:
    file.write(b"faces")
    file.flush()
    if sys.argv[2] == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.slow
def test_each_file_is_synced_before_the_row_that_references_it(tmp_path):
    skip_unless(shutil.which("strace"), "strace is not installed")
    kithface = CliRunner(tmp_path / "home")
    photos = write_synthetic_images(tmp_path / "photos", range(2))
    strace = ["strace", "-fy", "-e", "fsync,fdatasync,/^rename", "-o", tmp_path / "trace"]
    command = [*strace, kithface.program, "data", "import", photos, "--name", "a", "--aligned"]
    subprocess.run(command, env=kithface.environment, check=True)
    trace = (tmp_path / "trace").read_text()
    commit_offset = trace.rindex("kithface.db-wal>")
    renames = list(re.finditer(r'"(\S+/storage/\S+\.partial)", .*"(\S+)/[^/"]+"', trace))
    assert len(renames) == 3
    for rename in renames:
        partial_file, directory = rename.groups()
        assert f"<{partial_file}>" in trace[: rename.start()]
        assert f"<{directory}>" in trace[rename.end() : commit_offset]
    assert f"<{kithface.home}/storage/datasets>" in trace[:commit_offset]


@pytest.mark.slow
def test_killed_backup_leaves_no_output_file(encoder_file, tmp_path):
    kithface, output_directory = CliRunner(tmp_path / "home"), tmp_path / "backups"
    kithface("model", "add", encoder_file)
    [artifacts] = kithface.home.glob("storage/models/*/artifacts")
    # Sparse files, whose size keeps the backup running until it is killed.
    padding_files = [artifacts / f"{index}.bin" for index in range(24)]
    for file in padding_files:
        with file.open("wb") as stream:
            stream.truncate(2**25)
    output_directory.mkdir()

    with kithface.start("backup", output_directory / "backup.zip") as child:
        assert child.stderr.readline().startswith("Copying")
        child.kill()
    assert child.returncode == -signal.SIGKILL
    assert list(output_directory.iterdir()) == []
    assert list(kithface.home.glob("scratch/**/kithface.db"))
    for file in padding_files:
        file.unlink()
    kithface("backup", output_directory / "backup.zip")
    assert list(kithface.home.glob("scratch/*")) == []


def test_without_o_tmpfile_the_next_write_removes_an_abandoned_partial_file(tmp_path):
    command = [sys.executable, "-c", KILLED_WRITER, tmp_path / "backup.zip"]
    assert subprocess.run([*command, "kill"]).returncode == -signal.SIGKILL
    assert list(tmp_path.rglob("partial"))
    subprocess.run([*command, "finish"], check=True)
    assert [(f.name, f.read_bytes()) for f in tmp_path.iterdir()] == [("backup.zip", b"faces")]


def test_corrupt_model_file_does_not_prevent_a_backup(encoder_file, tmp_path):
    kithface = CliRunner(tmp_path / "home")
    kithface("model", "add", encoder_file)
    [model_file] = kithface.home.glob("storage/models/*/artifacts/model/model.json")
    model_file.write_text("{")
    kithface("backup", tmp_path / "backup.zip")
    CliRunner(tmp_path / "copy")("restore", tmp_path / "backup.zip")
    assert list(tmp_path.glob("copy/storage/models/*/artifacts/model/encoder.onnx"))
