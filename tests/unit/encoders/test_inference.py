import subprocess
import sys

from tests.support.synthetic_data import create_tiny_encoder

FIRST_INFERENCE_SCRIPT = """
import sys, numpy
from kithface.encoders.encoder import Encoder
from kithface.encoders.inference import Embedder

sys.setswitchinterval(1e-6)
embedder = Embedder(Encoder.from_onnx(sys.stdin.buffer.read()), threads=4)
features = embedder.embed([numpy.zeros((112, 112, 3), "u1")] * 64)
print(len(features), "openvino_telemetry" in sys.modules)
"""


def test_concurrent_first_inference_completes_without_telemetry():
    command, model = [sys.executable, "-c", FIRST_INFERENCE_SCRIPT], create_tiny_encoder().onnx
    for _ in range(5):
        assert subprocess.check_output(command, input=model, timeout=60) == b"64 False\n"
