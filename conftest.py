pytest_plugins = ["tests.support.memories", "tests.support.provider", "tests.support.services"]
