"""Starts and stops the processes behind the commands: Ray, Prefect, MLflow and Serve."""
