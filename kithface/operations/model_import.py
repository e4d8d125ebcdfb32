"""Adds pretrained models: an encoder, the detector and the liveness model."""

import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path

from kithface.common.progress import ProgressCallback
from kithface.encoders.downloads import MINIFASNET, SFACE, YUNET, RemoteModelFile, download_model
from kithface.encoders.graph.standardization import Scaling
from kithface.encoders.loading import load_encoder
from kithface.encoders.minifasnet import convert_minifasnet
from kithface.errors import KithfaceError
from kithface.ownership import is_inside_workspace
from kithface.registry.types import ModelVersion
from kithface.store.database import open_database
from kithface.store.liveness import get_liveness_digest, store_liveness_model
from kithface.vision.detect import Detector
from kithface.workspace import Workspace, get_current_username


def add_pretrained_encoder(
    workspace: Workspace,
    encoder_file: Path | None,
    detector_file: Path | None,
    scaling: Scaling | None,
    progress: ProgressCallback,
    warn: Callable[[str], None],
) -> ModelVersion:
    """Without `encoder_file`, this downloads SFace, and any other model that is missing."""
    # MLflow takes seconds to import, and the other functions here do not need it.
    from kithface.adaptation.model import ModelBundle
    from kithface.registry.lineage import Provenance
    from kithface.registry.registry import ModelRegistry

    with tempfile.TemporaryDirectory() as download_directory:
        path = encoder_file or Path(download_directory, SFACE.file)
        if encoder_file is None:
            path.write_bytes(download_model(SFACE, progress))
        encoder = load_encoder(path, scaling)
        settings = {"file": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    if detector_file or not (encoder_file or workspace.detector_file.exists()):
        set_detector(workspace, detector_file, progress)
    if encoder_file is None and not get_liveness_digest(open_database(workspace)):
        try:
            set_liveness_model(workspace, None, progress)
        except KithfaceError as error:  # it is on another host, which a mirror may not cover
            warn(f"Liveness is off, so printed photos can update the gallery. {error}")
    registry = ModelRegistry(workspace)
    version = registry.register(ModelBundle(encoder), Provenance("pretrained", settings=settings))
    return registry.get_version(version)


def set_detector(workspace: Workspace, file: Path | None, progress: ProgressCallback) -> str:
    """Returns the model's SHA-256."""
    model = _read_or_download(file, YUNET, progress)
    Detector(model)
    stored_file = workspace.detector_file
    if stored_file.exists() and not is_inside_workspace(workspace, stored_file):
        try:
            Detector(stored_file.read_bytes())
        except KithfaceError:
            raise KithfaceError(
                f"{stored_file.path} exists and is not a YuNet model, so Kithface did not write "
                "it. Move it, or choose another KITHFACE_STORAGE."
            ) from None
    stored_file.write_bytes(model)
    return hashlib.sha256(model).hexdigest()


def set_liveness_model(workspace: Workspace, file: Path | None, progress: ProgressCallback) -> str:
    """Returns the checkpoint's SHA-256."""
    checkpoint = _read_or_download(file, MINIFASNET, progress)
    model = convert_minifasnet(checkpoint, str(file or MINIFASNET.file))
    sha256 = hashlib.sha256(checkpoint).hexdigest()
    store_liveness_model(open_database(workspace), model, sha256, get_current_username())
    return sha256


def _read_or_download(
    file: Path | None, default: RemoteModelFile, progress: ProgressCallback
) -> bytes:
    return file.read_bytes() if file else download_model(default, progress)
