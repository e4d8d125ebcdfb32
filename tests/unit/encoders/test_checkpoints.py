import io
import os

import numpy as np
import pytest
import torch

from kithface.encoders.checkpoints import read_state_dict
from kithface.errors import KithfaceError


def save_legacy_checkpoint(state_dict):
    torch.save(state_dict, file := io.BytesIO(), _use_new_zipfile_serialization=False)
    return file.getvalue()


def test_legacy_format_round_trips():
    matrix = torch.arange(12.0).reshape(3, 4)
    state_dict = {"transposed": matrix.T, "row": matrix[2].half(), "view": matrix[1:, 1:]}
    state_dict["count"] = torch.tensor(7)
    arrays = read_state_dict(
        save_legacy_checkpoint({f"module.{k}": v for k, v in state_dict.items()}), "a.pth"
    )
    assert arrays.keys() == state_dict.keys()
    for key, tensor in state_dict.items():
        np.testing.assert_array_equal(arrays[key], tensor.float().numpy())


def test_legacy_checkpoint_cannot_execute_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    with pytest.raises(KithfaceError, match="only tensors"):
        read_state_dict(save_legacy_checkpoint({"weight": Payload()}), "a.pth")
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize("length", [0, 40, -4])
def test_truncated_legacy_checkpoint_is_rejected(length):
    with pytest.raises(KithfaceError, match="only tensors"):
        read_state_dict(save_legacy_checkpoint({"weight": torch.ones(8)})[:length], "a.pth")
