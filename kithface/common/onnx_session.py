"""Creates onnxruntime sessions with the same options for every model."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it when it is imported

from onnxruntime import GraphOptimizationLevel, InferenceSession, SessionOptions

__all__ = ["GraphOptimizationLevel", "open_session"]


def open_session(model: bytes, **option_overrides: object) -> InferenceSession:
    """The session runs on the calling thread, and is thread-safe."""
    options = SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    for name, value in option_overrides.items():
        setattr(options, name, value)
    return InferenceSession(model, options, ["CPUExecutionProvider"])
