"""Reads a PyTorch state dict as arrays, without executing code from its pickle."""

import io
import pickle
import zipfile
from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np

from kithface.encoders.graph.builder import Weights
from kithface.errors import KithfaceError

_DTYPES = {"Double": "<f8", "Float": "<f4", "Half": "<f2", "Long": "<i8"}
_HEADER_PICKLE_COUNT = 3


def read_state_dict(content: bytes, file_name: str) -> Weights:
    """Removes the `module.` prefix that data parallelism adds to keys."""
    read = _read_zip_format if zipfile.is_zipfile(io.BytesIO(content)) else _read_legacy_format
    try:
        return {key.removeprefix("module."): array for key, array in read(content).items()}
    except Exception:  # a damaged pickle can raise almost any exception
        raise KithfaceError(
            f"{file_name} is not a checkpoint that contains only tensors."
        ) from None


def _read_zip_format(content: bytes) -> Weights:
    import torch

    state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    return {key: tensor.float().numpy() for key, tensor in state.items()}


class _Tensor(NamedTuple):
    storage_key: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _LegacyUnpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.storage_dtypes: dict[str, str] = {}

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *arguments: _Tensor(*arguments[:4])
        return _DTYPES[f"{module}.{name}".removeprefix("torch.").removesuffix("Storage")]

    def persistent_load(self, persistent_id: Any) -> str:
        _, dtype, key, *_ = persistent_id
        self.storage_dtypes[key] = dtype
        return str(key)


def _read_legacy_format(content: bytes) -> Weights:
    """The format of PyTorch before 1.6, which `torch.load` rejects under `weights_only`.

    Three header pickles, the object, the storages' keys, and each storage's length and elements.
    """
    file = io.BytesIO(content)
    for _ in range(_HEADER_PICKLE_COUNT):
        _LegacyUnpickler(file).load()
    tensors = (unpickler := _LegacyUnpickler(file)).load()
    storages = {}
    for key in _LegacyUnpickler(file).load():
        dtype, length = np.dtype(unpickler.storage_dtypes[key]), file.read(8)
        elements = file.read(dtype.itemsize * int.from_bytes(length, "little"))
        storages[key] = np.frombuffer(elements, dtype).astype(np.float32)
    # Unlike `as_strided`, this constructor checks that the view lies inside its buffer.
    return {
        name: np.ndarray(shape, np.float32, storages[key], 4 * offset, [4 * s for s in strides])
        for name, (key, offset, shape, strides) in tensors.items()
    }
