"""Measurements behind docs/gallery.md. Run each as `python -m benchmarks.gallery.NAME`."""
