"""Runs the `kithface` entry point in a forked process whose libraries are already imported.

Importing MLflow and the image libraries takes about four seconds for each command. A command still
has its own process, environment, working directory, output streams and exit code.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

# Ray and Prefect read the environment when they are imported, so they are not preloaded.
_PRELOADED_MODULES = [
    "kithface_cli.main",
    "kithface_cli.client",
    "kithface.operations.calibration",
    "kithface.operations.model_import",
    "kithface.operations.restore",
    "alembic.command",
    "mlflow.store.model_registry.sqlalchemy_store",
    "mlflow.store.tracking.sqlalchemy_store",
]

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(_PRELOADED_MODULES)


def run_forked(command, environment):
    with tempfile.TemporaryDirectory() as directory:
        output_files = [Path(directory, name) for name in ("stdout", "stderr")]
        arguments = list(map(str, command)), dict(environment), Path.cwd(), output_files
        process = _CONTEXT.Process(target=_run_command, args=arguments)
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        outputs = [file.read_text() for file in output_files]
    return subprocess.CompletedProcess(command, process.exitcode, *outputs)


def call_forked(function, *arguments):
    with ProcessPoolExecutor(1, _CONTEXT) as pool:
        return pool.submit(function, *arguments).result()


def _run_command(command, environment, working_directory, output_files):
    import importlib

    import kithface.registry
    from kithface_cli.main import main

    os.environ.clear()
    os.environ.update(environment)
    importlib.reload(kithface.registry)  # it sets MLflow's environment variables
    os.chdir(working_directory)
    sys.argv, tempfile.tempdir = command, None
    for descriptor, file in enumerate(output_files, 1):
        with file.open("w") as stream:
            os.dup2(stream.fileno(), descriptor)
    main()
