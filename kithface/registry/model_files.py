"""A model as files. Exemplars and test sets stay in storage, outside the model's hash."""

import json

import numpy as np
import safetensors.numpy

from kithface.adaptation.model import DomainState, ModelBundle
from kithface.common.storage_path import StoragePath
from kithface.datasets.shards import Dataset, swap_remove
from kithface.encoders.encoder import Encoder
from kithface.errors import KithfaceError

FORMAT = 1
ENCODER_FILE = "encoder.onnx"


def write_model(model: ModelBundle, directory: StoragePath) -> None:
    (directory / ENCODER_FILE).write_bytes(model.encoder.onnx)
    tensors = {f"classes.{index}": domain.classes for index, domain in enumerate(model.domains)}
    if model.head is not None:
        head = safetensors.numpy.save({"head": model.head, **tensors})
        (directory / "head.safetensors").write_bytes(head)
    domains = [
        {
            "name": domain.name,
            "digest": domain.digest,
            "exemplars": domain.exemplars.location.relative,
            "exemplar_margin": domain.exemplar_margin,
            "test": domain.test and domain.test.location.relative,
        }
        for domain in model.domains
    ]
    manifest = json.dumps({"format": FORMAT, "domains": domains}, indent=1)
    (directory / "model.json").write_bytes(manifest.encode())


def read_model(directory: StoragePath, storage: StoragePath) -> ModelBundle:
    manifest = json.loads((directory / "model.json").read_bytes())
    if manifest["format"] != FORMAT:
        raise KithfaceError("A newer Kithface wrote this model; upgrade to use it.")
    encoder = Encoder.from_onnx((directory / ENCODER_FILE).read_bytes())
    if not manifest["domains"]:
        return ModelBundle(encoder)
    tensors = safetensors.numpy.load((directory / "head.safetensors").read_bytes())
    domains = []
    for index, entry in enumerate(manifest["domains"]):
        exemplars = Dataset.open(storage / entry["exemplars"])
        test = entry["test"] and Dataset.open(storage / entry["test"])
        classes = tensors[f"classes.{index}"].tolist()
        for label in exemplars.erased:
            classes = swap_remove(classes, label)
        if classes:
            margin, rows = entry["exemplar_margin"], np.array(classes, np.int64)
            test = test if test and test.image_count else None
            domains.append(
                DomainState(entry["name"], entry["digest"], exemplars, rows, margin, test)
            )
    return ModelBundle(encoder, tensors["head"], tuple(domains))


def list_referenced_directories(
    directory: StoragePath, storage: StoragePath
) -> dict[StoragePath, str]:
    """Those of its exemplars and test sets, each with the name of the data set that it is from."""
    names = list_domain_directories((directory / "model.json").read_bytes())
    return {storage / relative_path: name for relative_path, name in names.items()}


def list_domain_directories(model_json: bytes) -> dict[str, str]:
    """As `list_referenced_directories`, but relative to the storage."""
    domains = json.loads(model_json)["domains"]
    return {d[kind]: d["name"] for d in domains for kind in ("exemplars", "test") if d[kind]}
