"""Live cameras: one actor per camera, its client, and the manager that keeps the actors running."""
