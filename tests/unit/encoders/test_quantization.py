import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from kithface.common.arrays import l2_normalize
from kithface.datasets.synthetic.faces import draw_face
from kithface.encoders.encoder import Encoder
from kithface.encoders.graph.builder import GraphBuilder
from kithface.encoders.graph.equalization import equalize_channels
from kithface.encoders.graph.optimization import fold_constants
from kithface.encoders.graph.standardization import standardize_graph
from kithface.encoders.inference import Embedder, to_nchw_float
from kithface.encoders.loading import load_encoder
from kithface.encoders.quantization import quantize_encoder
from kithface.errors import KithfaceError
from kithface.vision.crops import decode_face
from tests.support.shared_data import read_people


@pytest.fixture(scope="module")
def faces(shared):
    people = list(read_people("lfw-aligned.zip").values())[::60]
    return [decode_face(next(iter(photos.values()))) for photos in people]


@pytest.mark.parametrize("model", [pytest.param("sface", marks=pytest.mark.slow), "mobilefacenet"])
def test_quantized_encoder_approximates_the_original_on_unseen_faces(shared, faces, model):
    original = load_encoder(shared / f"models/{model}.onnx")
    quantized = quantize_encoder(original, faces[:32])
    before, after = (
        l2_normalize(Embedder(encoder).embed(faces[32:])) for encoder in (original, quantized)
    )
    assert quantized.space != original.space
    assert len(quantized.onnx) < len(original.onnx) / 2
    assert 0.97 < np.vecdot(before, after).min() < 0.9999


def test_encoder_with_excessive_quantization_error_is_rejected():
    """One unused hidden unit has so large a range that all the others round to zero."""
    builder = GraphBuilder()
    hidden = builder.add_linear("input", "first", 8, input_area=112 * 112)
    model = builder.build_model(builder.add_linear(hidden, "second", 8, input_area=1))
    first, second = (numpy_helper.to_array(tensor).copy() for tensor in model.graph.initializer)
    first[0], second[:, 0] = 1e4 * first[0], 0
    for tensor, values in zip(model.graph.initializer, (first, second), strict=True):
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    with pytest.raises(KithfaceError, match="loses too much precision"):
        quantize_encoder(standardize_graph(model), [draw_face(person, 0) for person in range(8)])


def test_equalization_changes_weights_but_not_embeddings(shared, faces):
    before = fold_constants(load_encoder(shared / "models/mobilefacenet.onnx"))
    equalize_channels(
        model := onnx.load_from_string(before.onnx), [to_nchw_float(np.stack(faces[:8]))]
    )
    after = Encoder.from_onnx(model.SerializeToString())
    assert after.space != before.space
    embeddings = [l2_normalize(Embedder(encoder).embed(faces[8:16])) for encoder in (before, after)]
    np.testing.assert_allclose(*embeddings, atol=1e-5)
