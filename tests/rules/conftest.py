from tests.support.probe import installed_probe, topic  # noqa: F401
