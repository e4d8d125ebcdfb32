"""Runs `kithface`, and calls its service, as a user does."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import httpx
import psutil

from tests.support.fork_server import call_forked, run_forked

PROGRAM = Path(sys.executable).with_name("kithface")


class CliRunner:
    use_fork_server = False
    """The tests set it. The benchmarks do not, since they time a command's imports too."""

    def __init__(self, home, program=PROGRAM, **settings):
        self.home, self.program = home, program
        self.environment = os.environ | {"KITHFACE_HOME": str(home), **settings}

    def start(self, *arguments):
        command = [self.program, *map(str, arguments)]
        return subprocess.Popen(command, env=self.environment, stdout=PIPE, stderr=PIPE, text=True)

    def run(self, *arguments):
        if self.use_fork_server and self.program == PROGRAM:
            return run_forked([self.program, *arguments], self.environment)
        with self.start(*arguments) as child:
            output = child.communicate()
        return subprocess.CompletedProcess(child.args, child.returncode, *output)

    def __call__(self, *arguments):
        result = self.run(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def get_error(self, *arguments):
        """Asserts that the command fails with exactly one error message, and returns it."""
        result = self.run(*arguments, "--json")
        assert (result.returncode, result.stdout) == (1, ""), result.stderr
        assert "Traceback" not in result.stderr
        [message] = [line for line in result.stderr.splitlines() if line.startswith("Error: ")]
        assert "fault in Kithface" not in message
        return message

    def list_processes(self, title=""):
        """The running service's processes whose command line contains `title`."""
        supervisor = psutil.Process(int((self.home / "supervisor.pid").read_text()))
        processes = []
        for process in (supervisor, *supervisor.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                if title in " ".join(process.cmdline()):
                    processes.append(process)
        return processes

    def measure_memory(self):
        """The total PSS of the service's processes, in bytes."""
        total_bytes = 0
        for process in self.list_processes():
            with suppress(psutil.NoSuchProcess):
                total_bytes += process.memory_full_info().pss
        return total_bytes

    def list_log_files(self):
        """The workspace's log files, and then Ray's."""
        [ray_log_directory] = {
            argument.removeprefix("--log_dir=")
            for process in self.list_processes("gcs_server")
            for argument in process.cmdline()
            if argument.startswith("--log_dir=")
        }
        return [
            file
            for directory in (self.home / "logs", Path(ray_log_directory))
            for file in directory.rglob("*")
            if file.is_file()
        ]

    def connect_http(self, token=None):
        """`token` defaults to the owner's."""
        url = self.environment.get("KITHFACE_URL")
        url = url or json.loads((self.home / "services.json").read_text())["url"]
        headers = {"Authorization": f"Bearer {token or (self.home / 'token').read_text()}"}
        return httpx.Client(base_url=f"{url}/v1", headers=headers, timeout=120, trust_env=False)

    def create_token(self, name, role):
        return self("token", "add", name, "--role", role)["token"]


def enroll(api, name, images, **form):
    files = [("files", (f"{index}.jpg", image)) for index, image in enumerate(images)]
    return api.post("/people", data={"name": name, **form}, files=files)


def identify(api, image, **form):
    response = api.post("/identify", files={"file": image}, data=form)
    return response.raise_for_status().json()["results"]


def identify_name(api, image, **form):
    """The name for the largest face, or None if it is unknown."""
    return identify(api, image, **form)[0]["name"]


def filter_running(processes):
    """A zombie counts as terminated, since a container may have no init to reap it."""
    running_processes = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running_processes.append(process)
    return running_processes


def find_files_containing(traces, files):
    """The `files` that contain any of the byte strings in `traces`.

    Another process reads them: closing a database file here would release the POSIX locks that
    SQLite holds on it for an in-process service.
    """
    assert traces
    return call_forked(_search_files, list(traces), list(files))


def _search_files(traces, files):
    contents = ((file, file.read_bytes()) for file in files if file.is_file())
    return [file for file, content in contents if any(trace in content for trace in traces)]
