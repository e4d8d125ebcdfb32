"""Live input: source URLs, stream readers and frame queues."""
