import gc

pytest_plugins = ["tests.support.memories", "tests.support.provider", "tests.support.services"]


def pytest_collection_finish():
    gc.freeze()  # or each full collection goes through all that the frameworks have imported
