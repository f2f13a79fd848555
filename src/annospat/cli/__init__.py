"""The command line. It imports nothing heavy until a command runs."""

from ._commands import main

__all__ = ["main"]
