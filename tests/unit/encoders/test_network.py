import re

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper

from kithface.encoders.encoder import Encoder
from kithface.encoders.graph.builder import GraphBuilder
from kithface.encoders.graph.optimization import fold_constants
from kithface.encoders.graph.standardization import standardize_graph
from kithface.encoders.inference import Embedder
from kithface.encoders.loading import load_encoder
from kithface.encoders.pytorch.network import OnnxModule
from kithface.encoders.pytorch.operators import OPERATORS
from kithface.errors import KithfaceError
from tests.support.synthetic_data import create_tiny_encoder

FACES = np.random.default_rng(1).integers(256, size=(3, 112, 112, 3), dtype=np.uint8)


def assert_outputs_match(network, encoder):
    expected = Embedder(encoder).embed(list(FACES))
    actual = network.eval()(torch.from_numpy(FACES)).detach().numpy()
    np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("model", ["sface", "mobilefacenet"])
def test_pretrained_encoder_trains_and_exports(shared, model):
    encoder = load_encoder(shared / f"models/{model}.onnx")
    network = OnnxModule(fold_constants(encoder))
    assert_outputs_match(network, encoder)

    network(torch.from_numpy(FACES)).square().sum().backward()
    assert all(weight.grad.any() for weight in network.parameters())
    torch.optim.Adam(network.parameters(), 1e-2).step()
    trained = network.export()
    assert_outputs_match(network, trained)
    assert not np.allclose(*(Embedder(e).embed(list(FACES)) for e in (encoder, trained)), atol=0.01)


def add_constant(builder, value, dtype=np.int64):
    return builder.add_node(
        "Constant", channels=1, value=numpy_helper.from_array(np.array(value, dtype))
    )


def add_squeeze_and_excite(builder, x):
    pooled = builder.add_conv(builder.add_node("GlobalAveragePool", x), "excite", 8, 1)
    return builder.add_node("Mul", x, builder.add_node("Sigmoid", pooled))


def create_same_padding_layer(mode):
    def add_layer(builder, x):
        weight = add_constant(
            builder, np.random.default_rng(0).normal(size=(8, 8, 3, 3)), np.float32
        )
        return builder.add_node("Conv", x, weight, strides=[2, 2], auto_pad=mode)

    return add_layer


def add_dynamic_reshape(builder, x):
    batch = builder.add_node("Gather", builder.add_node("Shape", x), add_constant(builder, 0))
    shape = builder.add_node(
        "Concat",
        builder.add_node("Unsqueeze", batch, add_constant(builder, [0])),
        add_constant(builder, [-1]),
        axis=0,
    )
    return builder.add_node("Reshape", x, shape)


def add_l2_normalization(builder, x):
    flat = builder.add_node("Flatten", x)
    return builder.add_node(
        "Div",
        flat,
        builder.add_node(
            "Expand", builder.add_node("ReduceL2", flat, axes=[1]), builder.add_node("Shape", flat)
        ),
    )


def create_layer(op_type, **attributes):
    return lambda builder, x: builder.add_node(op_type, x, **attributes)


POOL = {"kernel_shape": [3, 3]}
LAYERS = {
    "squeeze and excite": add_squeeze_and_excite,
    "same upper": create_same_padding_layer("SAME_UPPER"),
    "same lower": create_same_padding_layer("SAME_LOWER"),
    "view": add_dynamic_reshape,
    "normalize": add_l2_normalization,
    "max pool": create_layer("MaxPool", **POOL, strides=[2, 2], pads=[1] * 4),
    "mean pool": create_layer("AveragePool", **POOL, pads=[1] * 4),
    "padded mean pool": create_layer("AveragePool", **POOL, pads=[1] * 4, count_include_pad=1),
    "ceil mode": create_layer("MaxPool", **POOL, strides=[2, 2], ceil_mode=1),
    "explicit defaults": create_layer("MaxPool", **POOL, auto_pad="VALID", dilations=[1, 1]),
    "allowzero": lambda builder, x: builder.add_node(
        "Reshape", x, add_constant(builder, [-1, 8 * 28 * 28]), allowzero=1
    ),
    "relu6": lambda builder, x: builder.add_node(
        "Clip", x, *(add_constant(builder, v, np.float32) for v in (0, 0.6))
    ),
    "mean": lambda builder, x: builder.add_node(
        "Squeeze", builder.add_node("ReduceMean", x, axes=[2, 3]), add_constant(builder, [2, 3])
    ),
    "transpose": create_layer("Transpose", perm=[0, 2, 3, 1]),
} | {
    op_type: create_layer(op_type)
    for op_type in ("Relu", "LeakyRelu", "HardSigmoid", "HardSwish", "Identity", "Dropout")
}


def build_encoder(add_layer):
    builder = GraphBuilder()
    model = builder.build_model(
        builder.add_node("Flatten", add_layer(builder, builder.add_conv("input", "stem", 8, 3, 4)))
    )
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_param = "size"
    return standardize_graph(model)


@pytest.mark.parametrize("layer", LAYERS)
def test_operators_match_openvino(layer):
    encoder = build_encoder(LAYERS[layer])
    assert_outputs_match(OnnxModule(encoder), encoder)


def test_unsupported_operator_is_reported():
    with pytest.raises(KithfaceError, match=r"cannot be trained.*Erf"):
        OnnxModule(build_encoder(create_layer("Erf")))


@pytest.mark.parametrize(
    ("op_type", "attributes", "description"),
    [
        ("MaxPool", POOL | {"dilations": [2, 2]}, "dilations=[2, 2]"),
        ("MaxPool", POOL | {"pads": [0, 0, 1, 1]}, "pads=[0, 0, 1, 1]"),
        ("MaxPool", POOL | {"storage_order": 1}, "storage_order=1"),
        ("AveragePool", POOL | {"auto_pad": "SAME_UPPER"}, "auto_pad=b'SAME_UPPER'"),
        ("AveragePool", POOL | {"dilations": [2, 2]}, "dilations=[2, 2]"),
        ("Conv", {"auto_pad": "VALID", "pads": [1] * 4}, "pads=[1, 1, 1, 1]"),
        ("Conv", {"kernel_shape": [3]}, "kernel_shape=[3]"),
        ("Conv", {"activation": "Relu"}, "activation=b'Relu'"),
        ("BatchNormalization", {"spatial": 0}, "spatial=0"),
        ("BatchNormalization", {"training_mode": 1}, "training_mode=1"),
        ("Dropout", {"is_test": 0}, "is_test=0"),
        ("ReduceMean", {"noop_with_empty_axes": 1}, "noop_with_empty_axes=1"),
        ("Flatten", {"axis": 0}, "axis=0"),
        ("Add", {"broadcast": 1}, "broadcast=1"),
        ("Constant", {"value_float": 1.0}, "value_float=1.0"),
    ],
)
def test_unsupported_attribute_is_reported(op_type, attributes, description):
    message = f"cannot be trained: it uses {op_type}({description})."
    with pytest.raises(KithfaceError, match=re.escape(message)):
        OnnxModule(build_encoder(create_layer(op_type, **attributes)))


def test_encoder_with_an_unsupported_attribute_runs_on_the_cpu():
    encoder = build_encoder(create_layer("MaxPool", **POOL, dilations=[2, 2]))
    expected = Embedder(encoder).embed(list(FACES))
    np.testing.assert_array_equal(Embedder(encoder, "cuda").embed(list(FACES)), expected)


@pytest.mark.parametrize("momentum", [0.9, 0.5])
def test_batch_norm_uses_the_momentum_attribute(momentum):
    encoder = build_encoder(lambda builder, x: builder.add_batch_norm("input", "norm"))
    model = onnx.load_from_string(encoder.onnx)
    [node] = [node for node in model.graph.node if node.op_type == "BatchNormalization"]
    node.attribute.append(onnx.helper.make_attribute("momentum", momentum))
    network = OnnxModule(Encoder.from_onnx(model.SerializeToString()))
    network.train()(torch.full(FACES.shape, 255))  # scaled to 1, with variance 0
    mean, variance = network.get_running_statistics()
    np.testing.assert_allclose([mean, variance], [[1 - momentum] * 3, [momentum] * 3], atol=1e-5)


def test_export_fails_if_its_output_differs_from_pytorch(monkeypatch):
    monkeypatch.setitem(OPERATORS, "PRelu", lambda x, slope: x.relu())
    with pytest.raises(KithfaceError, match="exported encoder does not match"):
        OnnxModule(create_tiny_encoder()).export()


def test_running_statistics_update_only_in_training_mode():
    network = OnnxModule(create_tiny_encoder())
    before = torch.cat(network.get_running_statistics())
    network.eval()(torch.from_numpy(FACES))
    assert torch.equal(torch.cat(network.get_running_statistics()), before)
    network.train()(torch.from_numpy(FACES))
    assert not torch.equal(torch.cat(network.get_running_statistics()), before)
    assert_outputs_match(network, network.export())
