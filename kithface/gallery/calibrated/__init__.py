"""The default matching rule, whose threshold is calibrated to a configured FPIR."""
