"""Data sets: readers for the import formats, and the Arrow shards that store them."""
