"""The release, which journals record. It is written here because importlib.metadata is slow to load."""

RELEASE = "0.2.0"
