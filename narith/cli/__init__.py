"""The commands: `narith reproduce`, `verify`, `init`, `discover` and `bench`."""

from narith.cli.commands import main

__all__ = ["main"]
