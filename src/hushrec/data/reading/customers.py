"""Reading a list of customers who have no ratings."""

from hushrec.data.files import FilePath
from hushrec.data.reading.columns import data_columns, named
from hushrec.data.reading.entries import read_ids
from hushrec.data.reading.names import NAMES
from hushrec.data.reading.sources import open_table

_EMAIL = ["email", "emailaddress", "mail"]


def read_customers(path: FilePath, *, encoding: str = "utf-8") -> list[str]:
    """One id a line, or a table in which one column is named as holding the ids."""
    table = open_table(path, encoding, 1, _EMAIL)
    if table.header:
        found = (named(table, names) for names in ([*NAMES["user"], "id"], _EMAIL))
        columns = [at for at in found if at is not None]
    else:
        columns = data_columns(table)
    if not columns:
        raise table.error("no column is named as the customers' ids; name it customer or email")
    if len(columns) > 1:
        raise table.error("several columns could be the customers' ids; keep only that one")
    return list(read_ids(table, columns[0], "customer")[0])
