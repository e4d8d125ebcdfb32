"""Jobs on the Ray cluster: Ray Data for features, Ray Train with DeepSpeed for weights."""
