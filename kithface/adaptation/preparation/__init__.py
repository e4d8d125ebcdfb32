"""Prepares a training run with NumPy: features, classes, prototypes and exemplars."""
