"""From video frames to tracklets: a few high-quality, varied face samples for each person."""
