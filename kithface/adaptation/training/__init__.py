"""The training step and loop, in PyTorch."""
