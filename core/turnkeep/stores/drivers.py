"""Optional packages, which are loaded at their first use: loading one reads many files."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from turnkeep.errors import needs_extra


class Driver:
    """Stands for a module. Raises `MissingExtraError` at once if its package is not installed."""

    def __init__(self, module: str, extra: str) -> None:
        self._module, self._extra = module, extra
        package = module.partition(".")[0]
        with needs_extra(extra):
            if find_spec(package) is None:
                raise ModuleNotFoundError(f"No module named {package!r}")

    def __getattr__(self, name: str) -> Any:
        with needs_extra(self._extra):
            value = vars(self)[name] = getattr(import_module(self._module), name)
        return value
