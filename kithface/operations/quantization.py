"""Registers an 8-bit version of the champion."""

from kithface.adaptation.quantization import quantize_model
from kithface.common.progress import ProgressCallback
from kithface.errors import KithfaceError
from kithface.registry.lineage import Provenance
from kithface.registry.registry import QUANTIZED, ModelRegistry
from kithface.store.catalog import DatasetCatalog
from kithface.workspace import Workspace


def quantize_champion(workspace: Workspace, dataset_name: str, progress: ProgressCallback) -> int:
    """Returns the new version, which has been through the gate."""
    registry = ModelRegistry(workspace)
    with workspace.lock_stored_data():
        parent, data = registry.resolve_version(), DatasetCatalog(workspace).get(dataset_name)
        if registry.get_version(parent).method == QUANTIZED:
            raise KithfaceError(f"The champion, version {parent}, is quantised already.")
        model, assessment = quantize_model(
            registry.load_model(parent), data, workspace.config.gate_tolerance, progress
        )
        provenance = Provenance(
            QUANTIZED, parent, datasets={"calibration": data}, assessment=assessment
        )
        return registry.register(model, provenance)
