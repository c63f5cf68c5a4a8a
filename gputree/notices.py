"""Warnings, and the message for a missing optional dependency."""

import importlib
import os
import sys
import warnings
from types import ModuleType

_PACKAGE = os.path.dirname(__file__) + os.sep


class GputreeWarning(UserWarning):
    """Something about the data or the fit that the caller should know."""


def warn(message: str) -> None:
    """Warn, attributing the warning to the first caller outside gputree."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, GputreeWarning, stacklevel=level)


def is_interactive() -> bool:
    """Whether someone is watching stderr, in a terminal or a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def install_hint(extra: str) -> str:
    """How to add an extra. The bare name on PyPI is an unrelated package, so this names a path."""
    return f'run pip install ".[{extra}]" in a clone of gputree'


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra supplies it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f"{purpose} needs {package}: {install_hint(extra)}") from error
