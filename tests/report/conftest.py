from experiments.conftest import bitlogit, plugins  # noqa: F401
