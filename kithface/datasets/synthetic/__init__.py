"""Generated faces and simulated cameras, for the demo and the tests."""
