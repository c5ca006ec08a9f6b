"""Reading a list of customers who have no ratings."""

from hushrec.data.reading.columns import chosen_columns, data_columns, ending_in, named
from hushrec.data.reading.ids import read_ids
from hushrec.data.reading.names import EMAIL, ITEM_ID, TITLE, USER, is_id_of_a_party, plain
from hushrec.data.reading.options import Column, Source
from hushrec.data.reading.sources import open_table
from hushrec.data.reading.table import Table, option


def read_customers(
    path: Source,
    *,
    encoding: str | None = None,
    column: Column = None,
    user_column: Column = None,
) -> list[str]:
    """One id a line, or a table with a column of ids.

    `user_column` is that of the company's ratings, and counts if the list has it too.
    """
    options = {"encoding": encoding, "customers_column": column, "user_column": user_column}
    table = open_table(path, options, 1, "customers_encoding")
    at = chosen_columns(table, options, ["customers"]).get("customers")
    if at is None and isinstance(user_column, str):
        at = named(table, [plain(user_column)])
    return read_ids(table, _column(table) if at is None else at, "customer")[0].to_list()


def _column(table: Table) -> int:
    found = (named(table, each) for each in ([*USER, "id"], EMAIL))
    columns = [at for at in found if at is not None]
    if not columns:
        columns = [at for each in (USER, EMAIL) if (at := ending_in(table, each, ())) is not None]
    if not columns:
        spare = data_columns(table)
        if table.header and table.cells.width > 1:
            spare = [at for at in spare if is_id_of_a_party(table.name(at))]
        columns = [at for at in spare if plain(table.name(at)) not in ITEM_ID + TITLE]
    advice = f"or choose it with {option('customers_column')}"
    if not columns:
        raise table.error(f"no column is named as the customers' ids; name it customer, {advice}")
    if len(columns) > 1:
        raise table.error(
            f"the customers' ids could be in {table.labels(columns)}; keep only that one, {advice}"
        )
    return columns[0]
