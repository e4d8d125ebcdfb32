import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from onnx import numpy_helper

from kithface.encoders.graph.backbones import BACKBONES, build_random_backbone
from kithface.encoders.graph.builder import GraphBuilder
from kithface.encoders.graph.standardization import standardize_graph
from kithface.encoders.inference import Embedder
from kithface.encoders.loading import load_encoder
from kithface.errors import KithfaceError

FACES = np.random.default_rng(1).integers(256, size=(2, 112, 112, 3), dtype=np.uint8)
PIXELS = FACES.transpose(0, 3, 1, 2).astype(np.float32)


def run_in_onnxruntime(path, pixels):
    session = onnxruntime.InferenceSession(path)
    name = session.get_inputs()[0].name
    return np.concatenate([session.run(None, {name: sample[None]})[0] for sample in pixels])


@pytest.mark.parametrize(
    ("model", "scaling", "pixels"),
    [
        ("sface", None, PIXELS),
        ("mobilefacenet", None, (PIXELS - 127.5) / 127.5),
        ("mobilefacenet", (100, 50), (PIXELS - 100) / 50),
    ],
    ids=["in the graph", "default", "explicit"],
)
def test_input_scaling_matches_the_original_model(shared, model, scaling, pixels):
    path = shared / f"models/{model}.onnx"
    embeddings = Embedder(load_encoder(path, scaling)).embed(list(FACES))
    np.testing.assert_allclose(embeddings, run_in_onnxruntime(path, pixels), atol=1e-3)


def test_space_depends_on_weights_and_scaling():
    def compute_space(seed, scaling=None):
        return standardize_graph(build_random_backbone("tiny", seed), scaling).space

    assert compute_space(0) == compute_space(0)
    assert len({compute_space(0), compute_space(1), compute_space(0, (0, 255))}) == 3


def test_fixed_batch_size_in_reshape_becomes_dynamic(tmp_path):
    builder = GraphBuilder()
    shape = builder.add_node(
        "Constant", channels=1, value=numpy_helper.from_array(np.array([1, -1]))
    )
    model = builder.build_model(
        builder.add_node("Reshape", builder.add_node("GlobalAveragePool", "input"), shape)
    )
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(model, tmp_path / "fixed.onnx")
    assert Embedder(load_encoder(tmp_path / "fixed.onnx")).embed(list(FACES)).shape == (2, 3)


def create_state_dict(backbone):
    """A state dict in PyTorch's shapes, with statistics that are not the identity."""
    rng, state_dict = torch.Generator().manual_seed(0), {}
    for tensor in build_random_backbone(backbone, 0).graph.initializer:
        value = torch.tensor(numpy_helper.to_array(tensor))
        if value.ndim in (1, 3):
            value = value.flatten() + 0.2 * torch.rand(value.numel(), generator=rng)
        state_dict[tensor.name] = value
    return state_dict | {"bn1.num_batches_tracked": torch.tensor(7)}


def run_reference_iresnet18(weights, x):
    def apply_batch_norm(x, name):
        keys = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(weights[f"{name}.{key}"] for key in keys))

    x = F.prelu(
        apply_batch_norm(F.conv2d(x, weights["conv1.weight"], padding=1), "bn1"),
        weights["prelu.weight"],
    )
    for stage in "1234":
        for block, stride in ((f"layer{stage}.0", 2), (f"layer{stage}.1", 1)):
            y = F.conv2d(
                apply_batch_norm(x, f"{block}.bn1"), weights[f"{block}.conv1.weight"], padding=1
            )
            y = F.prelu(apply_batch_norm(y, f"{block}.bn2"), weights[f"{block}.prelu.weight"])
            y = apply_batch_norm(
                F.conv2d(y, weights[f"{block}.conv2.weight"], None, stride, 1), f"{block}.bn3"
            )
            if stride == 2:
                x = F.conv2d(x, weights[f"{block}.downsample.0.weight"], stride=2)
                x = apply_batch_norm(x, f"{block}.downsample.1")
            x = x + y
    return apply_batch_norm(
        F.linear(apply_batch_norm(x, "bn2").flatten(1), weights["fc.weight"], weights["fc.bias"]),
        "features",
    )


def test_arcface_torch_checkpoint_matches_the_reference(tmp_path):
    state_dict = create_state_dict("iresnet18")
    torch.save({f"module.{key}": value for key, value in state_dict.items()}, tmp_path / "model.pt")
    expected = run_reference_iresnet18(state_dict, torch.from_numpy(PIXELS) / 127.5 - 1).numpy()
    embeddings = Embedder(load_encoder(tmp_path / "model.pt")).embed(list(FACES))
    np.testing.assert_allclose(embeddings, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize(
    "backbone", ["mobilefacenet", pytest.param("iresnet50", marks=pytest.mark.slow)]
)
def test_checkpoint_architecture_is_detected(tmp_path, backbone):
    torch.save(create_state_dict(backbone), tmp_path / "backbone.PTH")
    loaded = onnx.load_from_string(load_encoder(tmp_path / "backbone.PTH").onnx)
    assert len(loaded.graph.node) == len(build_random_backbone(backbone, 0).graph.node) + 2


@pytest.mark.parametrize("layer_count", [18, 34, 50, 100])
def test_iresnet_layer_count_matches_its_name(layer_count):
    assert f"iresnet{layer_count}" in BACKBONES
    nodes = build_random_backbone(f"iresnet{layer_count}", 0).graph.node
    weighted_nodes = [
        n for n in nodes if n.op_type in ("Conv", "Gemm") and "down" not in n.input[1]
    ]
    assert len(weighted_nodes) == layer_count


class CodeExecutionPayload:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return self.file.touch, ()


def test_checkpoint_cannot_execute_code(tmp_path):
    torch.save({"weight": CodeExecutionPayload(tmp_path / "ran")}, tmp_path / "model.pt")
    with pytest.raises(KithfaceError, match="only tensors"):
        load_encoder(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("text.onnx", b"version https://git-lfs", "not an ONNX model"),
        ("empty.onnx", b"", "not a face encoder"),
        ("empty.pt", b"", "only tensors"),
    ],
)
def test_invalid_model_files_are_rejected(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(KithfaceError, match=message):
        load_encoder(tmp_path / name)


def test_detector_is_rejected_as_an_encoder(shared):
    with pytest.raises(KithfaceError, match="not a face encoder"):
        load_encoder(shared / "models/face_detection_yunet_2023mar.onnx")
