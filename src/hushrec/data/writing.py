"""Writing a table of results as CSV or Parquet."""

import io
from pathlib import Path

import polars as pl

from hushrec.data.files import FilePath, check_writable, replace_file
from hushrec.errors import InputError


def as_spreadsheet_text(text: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    Text that starts with an apostrophe gets one too, so removing the first always undoes it.
    """
    return text.str.replace(r"^(\s*[=+\-@＝＋－＠]|[\t\r\n'])", "'${1}")


def check_table_path(path: FilePath, *inputs: FilePath | None) -> None:
    """Refuse a place that `write_table` could not use, before the work is done."""
    target = Path(path)
    if target.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"cannot tell the format of {path}; end its name in .csv or .parquet")
    check_writable(path, *inputs)


def write_table(path: FilePath, table: pl.DataFrame) -> None:
    """The suffix sets the format. Parquet holds text exactly; CSV guards it for spreadsheets."""
    check_table_path(path)
    content = io.BytesIO()
    if Path(path).suffix.lower() == ".parquet":
        table.write_parquet(content)
    else:
        guarded = table.with_columns(as_spreadsheet_text(pl.col(pl.String)))
        guarded.write_csv(content, quote_style="non_numeric")
    replace_file(path, content.getvalue())
