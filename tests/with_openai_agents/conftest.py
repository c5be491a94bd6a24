import pytest


@pytest.fixture(autouse=True)
def no_trace_export():
    pytest.importorskip("agents").set_tracing_disabled(True)
