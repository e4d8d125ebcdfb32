"""The state and the use cases of one matcher replica."""
