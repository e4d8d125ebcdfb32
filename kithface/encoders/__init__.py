"""Face encoders: loading, inference, quantization, and the built-in backbones."""
