"""Table files in and out: CSV, TSV, Parquet and xlsx."""

from gputree.cli.files.options import ReadOptions
from gputree.cli.files.reading import read_table
from gputree.cli.files.writing import table_format, write_table

__all__ = ["ReadOptions", "read_table", "table_format", "write_table"]
