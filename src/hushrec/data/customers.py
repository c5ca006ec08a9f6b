"""Reading a list of customers who have no ratings."""

from hushrec.data.columns import data_columns, named
from hushrec.data.entries import read_ids
from hushrec.data.files import FilePath
from hushrec.data.names import NAMES
from hushrec.data.sources import open_table

_EMAIL = ["email", "emailaddress"]


def read_customers(path: FilePath, *, encoding: str = "utf-8") -> list[str]:
    """One id a line, or a table in which only one column can hold the ids."""
    table = open_table(path, encoding, 1, _EMAIL)
    columns = {named(table, [*NAMES["user"], "id"]), named(table, _EMAIL)} - {None}
    columns = columns or set(data_columns(table)) or {0}
    if len(columns) > 1 or (column := columns.pop()) is None:
        raise table.error("several columns could be the customers' ids; keep only that one")
    return list(read_ids(table, column, "customer")[0])
