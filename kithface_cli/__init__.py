"""The `kithface` command. Heavy libraries load inside the commands that need them."""
