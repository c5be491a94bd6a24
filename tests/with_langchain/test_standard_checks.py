"""langchain-tests' checks for tools. It has none for histories or middleware."""

from langchain_tests import integration_tests, unit_tests

from langchain_turnkeep import memory_tools
from turnkeep import CompactMemory


def example(position, arguments):
    class Example:
        tool_constructor = property(lambda self: memory_tools(CompactMemory())[position])
        tool_invoke_params_example = property(lambda self: arguments)

    return Example


Inspect, Search, Expand = example(0, {}), example(1, {"query": "key"}), example(2, {"ref": "m1"})


class TestInspectSchema(Inspect, unit_tests.ToolsUnitTests): ...


class TestSearchSchema(Search, unit_tests.ToolsUnitTests): ...


class TestExpandSchema(Expand, unit_tests.ToolsUnitTests): ...


class TestInspectCalls(Inspect, integration_tests.ToolsIntegrationTests): ...


class TestSearchCalls(Search, integration_tests.ToolsIntegrationTests): ...


class TestExpandCalls(Expand, integration_tests.ToolsIntegrationTests): ...
