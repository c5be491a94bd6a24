pytest_plugins = ["tests.support.provider", "tests.support.services"]
