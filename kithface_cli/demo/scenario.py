"""The demo's steps. Each is a real command, shown as it runs."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from kithface.audit.types import ModelTrace
from kithface.datasets.synthetic.degradations import simulate_low_resolution
from kithface.errors import KithfaceError
from kithface.workspace import Workspace
from kithface_cli.client import connect_to_local_service
from kithface_cli.demo import fixtures
from kithface_cli.demo.fixtures import EvaluationSplit
from kithface_cli.formatting import format_model_trace, format_table
from kithface_cli.runtime import control
from kithface_cli.terminal import CommandResult, print_message

SOURCE, TARGET = "old-camera", "new-camera"
_GENERATED_NOTE = (
    "The faces are generated drawings, and the new camera is simulated (14 to 21 pixels)."
)
_PHOTOS_NOTE = "The photos are yours. The new camera is simulated from them (14 to 21 pixels)."
_MIN_PEOPLE = 16


class Demo:
    def __init__(self, home: Path, scratch: Path) -> None:
        for name in [name for name in os.environ if name.startswith("KITHFACE_")]:
            del os.environ[name]  # the user's own storage and cluster stay untouched
        self._workspace, self._scratch = Workspace.open(home), scratch
        os.environ["KITHFACE_HOME"] = str(self._workspace.home)

    def run(
        self, photos: Path | None, encoder: Path | None, detector: Path | None
    ) -> CommandResult:
        note = _PHOTOS_NOTE if photos else _GENERATED_NOTE
        print_message(note)
        if encoder or photos:
            detector_flags = ["--detector", detector] if detector else []
            self._run_command("model", "add", *filter(None, [encoder]), *detector_flags)
        split = self._import_photos(photos) if photos else self._generate_faces(train=not encoder)
        try:
            self._run_command("up")
            if not photos:
                self._run_command("calibrate", self._scratch / "passers-by", "--aligned")
            source = ["--source", SOURCE] if encoder or photos else []
            self._enroll_people(split)
            before = self._identify_probes(split)
            adapted = self._run_command("onboard", TARGET, *source, "--promote")
            after = self._identify_probes(split)
            lineage = self._run_command("audit", "model", adapted["version"])
            self._run_command("down")
        finally:
            control.stop_service(self._workspace)
        rows = [
            (
                stage,
                counts["model"],
                "{named} of {known}".format(**counts),
                counts["misnamed"],
                "{false_matches} of {strangers}".format(**counts),
            )
            for stage, counts in (("Before", before), ("After", after))
        ]
        trace = TypeAdapter(ModelTrace).validate_python(lineage)
        header = ("", "Model", "Named rightly", "Named wrongly", "Strangers named")
        camera = "your photos" if photos else "the new camera"
        return CommandResult(
            {
                "generated": not photos,
                "note": note,
                "identification": {"before": before, "after": after},
                "model": lineage,
            },
            f"\n{note}\n\n{format_model_trace(trace)}\n\n"
            f"Identifying {len(split.enrolled)} enrolled people and strangers in {camera}:\n"
            f"{format_table(header, rows)}",
        )

    def _generate_faces(self, train: bool) -> EvaluationSplit:
        directory = self._scratch
        fixtures.write_synthetic_faces(directory / SOURCE, range(400), 6)
        fixtures.write_synthetic_faces(
            directory / TARGET, range(1000, 1300), 6, simulate_low_resolution
        )
        fixtures.write_synthetic_faces(
            directory / "passers-by", range(2000, 2200), 4, simulate_low_resolution
        )
        for name in (SOURCE, TARGET):
            self._run_command("data", "import", directory / name, "--name", name, "--aligned")
        if train:
            self._run_command("train", SOURCE, "--backbone", "tiny", "--epochs", 12)
        return EvaluationSplit.from_people(
            fixtures.write_synthetic_faces(
                directory / "probes", range(3000, 3040), 4, simulate_low_resolution
            ),
            True,
        )

    def _import_photos(self, photos: Path) -> EvaluationSplit:
        import numpy as np

        from kithface.adaptation.preparation.holdout import select_test_identities
        from kithface.adaptation.settings import TrainingSettings
        from kithface.store.catalog import DatasetCatalog

        if not self._workspace.detector_file.exists():
            self._run_command("model", "detector")
        self._run_command("data", "import", photos, "--name", SOURCE)
        dataset = DatasetCatalog(self._workspace).get(SOURCE).dataset
        counts = np.bincount(dataset.read_labels())
        if (counts > 1).sum() < _MIN_PEOPLE:
            raise KithfaceError(
                f"The demo needs {_MIN_PEOPLE} people with two usable photos each, "
                f"and {photos} has {(counts > 1).sum()}."
            )
        fixtures.write_low_resolution_copies(dataset, self._scratch / TARGET)
        self._run_command("data", "import", self._scratch / TARGET, "--name", TARGET, "--aligned")
        empty_mask = np.zeros(len(counts), bool)
        is_test_identity = select_test_identities(
            dataset.read_identities(), counts, empty_mask, empty_mask, TrainingSettings().test_share
        )
        keys = {record.key for record in dataset.read_records() if is_test_identity[record.label]}
        return EvaluationSplit.from_people(
            fixtures.copy_photos(photos, keys, self._scratch / "probes"), False
        )

    def _enroll_people(self, split: EvaluationSplit) -> None:
        (name, photos), *others = split.enrolled.items()
        self._run_command(
            "enroll", name, *photos, *["--aligned"] * split.aligned, "--allow-duplicate"
        )
        print_message(f"Enrolling {len(others)} more by HTTP")
        client = connect_to_local_service(self._workspace)
        for name, photos in others:
            client.enroll(name, *photos, aligned=split.aligned, allow_duplicate=True)

    def _identify_probes(self, split: EvaluationSplit) -> dict[str, int]:
        first = self._run_command("identify", split.probes[0][1], *["--aligned"] * split.aligned)
        print_message(f"Identifying {len(split.probes)} photos by HTTP")
        client = connect_to_local_service(self._workspace)
        counts = dict.fromkeys(("known", "named", "misnamed", "strangers", "false_matches"), 0)
        for name, photo in split.probes:
            names = {r.name for r in client.identify(photo, aligned=split.aligned)} - {None}
            if name in split.enrolled:
                counts["known"] += 1
                counts["named"] += name in names
                counts["misnamed"] += bool(names - {name})
            else:
                counts["strangers"] += 1
                counts["false_matches"] += bool(names)
        return {"model": first["results"][0]["model"], **counts}

    def _run_command(self, *arguments: object) -> Any:
        words = [str(argument) for argument in arguments]
        print_message(f"\n$ kithface {shlex.join(words).replace(f'{self._scratch}/', '')}")
        command = [sys.executable, "-P", "-m", "kithface_cli", *words, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            try:
                output, _ = child.communicate()
            except KeyboardInterrupt:
                child.terminate()
                child.wait()
                raise
        if child.returncode:
            raise KithfaceError("The demo stopped at the command above.")
        return json.loads(output)
