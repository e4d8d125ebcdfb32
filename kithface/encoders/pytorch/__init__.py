"""Runs an ONNX graph as a trainable PyTorch module."""
