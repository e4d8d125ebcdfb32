"""FAwF (Fast Adapting without Forgetting) and its baselines. `pipeline.py` is the entry point."""
