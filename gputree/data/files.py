"""The table writer, under the name by which `gputree grid` imports it."""

from gputree.cli.files import write_table

__all__ = ["write_table"]
