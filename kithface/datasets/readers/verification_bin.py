"""Reads InsightFace's pickled `.bin` verification sets without executing code from them."""

import io
import pickle
import pickletools
import re
from pathlib import Path
from typing import Any

from kithface.datasets.readers.file_errors import translate_read_errors
from kithface.errors import KithfaceError, TooLargeError

MAX_BIN_BYTES = 2**30
_MAX_OPCODES = 10_000_000

_ALLOWED_OPCODES = re.compile(
    "PROTO|FRAME|STOP|MARK|MEMOIZE|.*PUT|.*GET|.*GLOBAL|REDUCE|BUILD|NONE|NEWTRUE|NEWFALSE"
    "|.*INT[12]?|LONG1?|.*STRING|.*BYTES8?|BYTEARRAY8|.*UNICODE|.*LIST|APPENDS?|.*TUPLE[123]?"
)


class _ArrayStub:
    """Replaces a NumPy array or any other wrapper of bytes, and stores only the bytes."""

    content: Any = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.content = state[-1]


def _wrap_content(content: Any = b"", *_: Any) -> _ArrayStub:
    array = _ArrayStub()
    array.content = content
    return array


_GLOBAL_STUBS = {
    ("numpy", "ndarray"): None,
    ("numpy", "dtype"): lambda *_: _ArrayStub(),
    ("numpy.core.multiarray", "_reconstruct"): lambda *_: _ArrayStub(),
    ("numpy.core.multiarray", "scalar"): lambda _, content: _wrap_content(content),
    ("numpy.core.numeric", "_frombuffer"): _wrap_content,
    ("_codecs", "encode"): _wrap_content,
    ("builtins", "bytearray"): _wrap_content,
    ("__builtin__", "bytearray"): _wrap_content,
}


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _GLOBAL_STUBS[module.replace("._core.", ".core."), name]


def read_bin(path: Path) -> tuple[list[bytes], list[bool]]:
    """Returns encoded images (2i and 2i + 1 are pair i), and whether each pair is genuine."""
    with translate_read_errors(path), path.open("rb") as file:
        if path.stat().st_size > MAX_BIN_BYTES:
            raise TooLargeError(f"{path} is larger than {MAX_BIN_BYTES // 2**30} GiB.")
        content = file.read()
    try:
        _check_opcodes(content)
        images, is_same = _RestrictedUnpickler(io.BytesIO(content), encoding="bytes").load()
        return _parse_pairs(images, is_same)
    except Exception as error:  # A damaged pickle can raise almost any exception.
        raise KithfaceError(
            f"{path} is damaged, or is not a verification set: a pickle that contains only "
            "encoded images and one boolean for each pair."
        ) from error


def _check_opcodes(content: bytes) -> None:
    """The unpickler allocates memory for any length or memo index, so check them first."""
    for index, (opcode, argument, _) in enumerate(pickletools.genops(content)):
        if not _ALLOWED_OPCODES.fullmatch(opcode.name) or index > _MAX_OPCODES:
            raise ValueError(f"opcode {opcode.name} is not allowed at index {index}")
        if opcode.name.endswith("PUT") and int(argument or 0) > index:
            raise ValueError(f"memo index {argument} exceeds opcode index {index}")


def _parse_pairs(images: Any, is_same: Any) -> tuple[list[bytes], list[bool]]:
    images, is_same = [_unwrap_content(image) for image in images], _unwrap_content(is_same)
    # A pickle can reference one image many times, so each object is converted only once.
    distinct = {id(image): image for image in images}
    encoded = {key: _convert_to_bytes(image) for key, image in distinct.items()}
    flags = _convert_to_bytes(is_same) if isinstance(is_same, str) else is_same
    if not flags or len(images) != 2 * len(flags):
        raise ValueError(f"expected 2 images per pair, got {len(images)} for {len(flags)} pairs")
    return [encoded[id(image)] for image in images], [_convert_to_bool(flag) for flag in flags]


def _unwrap_content(value: Any) -> Any:
    # Protocol 2 wraps an array's bytes once more. The depth is bounded, as cycles are possible.
    for _ in range(2):
        value = value.content if isinstance(value, _ArrayStub) else value
    return value


def _convert_to_bytes(value: Any) -> bytes:
    """Protocol 2 has no bytes, and writes them as Latin-1 text."""
    return value.encode("latin-1") if isinstance(value, str) else bytes(memoryview(value))


def _convert_to_bool(value: Any) -> bool:
    value = _unwrap_content(value)
    return {0: False, 1: True}[value if isinstance(value, int) else ord(value)]
