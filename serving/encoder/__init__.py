"""The encoder deployment, which turns files and crops into embeddings."""
