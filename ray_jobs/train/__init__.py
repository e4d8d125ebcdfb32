"""Runs the training loop on Ray Train with DeepSpeed."""
