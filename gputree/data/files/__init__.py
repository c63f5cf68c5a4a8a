"""Table files in and out: CSV, TSV, Parquet and xlsx."""

from gputree.data.files.options import ReadOptions
from gputree.data.files.reading import read_table
from gputree.data.files.writing import table_format, write_table

__all__ = ["ReadOptions", "read_table", "table_format", "write_table"]
