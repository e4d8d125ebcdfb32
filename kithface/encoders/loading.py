"""Loads a model file as an `Encoder`."""

from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from kithface.encoders.checkpoints import read_state_dict
from kithface.encoders.encoder import Encoder
from kithface.encoders.graph.backbones import build_from_state_dict
from kithface.encoders.graph.standardization import Scaling, standardize_graph
from kithface.encoders.inference import Embedder
from kithface.errors import KithfaceError
from kithface.vision import FACE_SIZE


def load_encoder(path: Path, scaling: Scaling | None = None) -> Encoder:
    """Reads an ONNX model or an `arcface_torch` checkpoint, and checks that it runs."""
    if path.suffix.lower() in (".pt", ".pth"):
        model = build_from_state_dict(read_state_dict(path.read_bytes(), str(path)))
    else:
        try:
            model = onnx.load_from_string(path.read_bytes())
        except DecodeError:
            raise KithfaceError(f"{path} is not an ONNX model.") from None
    encoder = standardize_graph(model, scaling)
    faces = np.random.default_rng(0).integers(256, size=(2, FACE_SIZE, FACE_SIZE, 3), dtype="u1")
    try:
        embeddings = Embedder(encoder).embed(list(faces))
    except Exception as error:  # OpenVINO's errors have no narrower base class
        raise KithfaceError(f"{path} does not run: {' '.join(str(error).split())}") from None
    if embeddings.ndim != 2 or len(embeddings) != len(faces) or not np.isfinite(embeddings).all():
        raise KithfaceError(f"{path} does not return one finite vector for each face.")
    return encoder
