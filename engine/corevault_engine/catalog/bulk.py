"""Statements about thousands of rows. SQLAlchemy takes longer over each value than the database does."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from sqlalchemy import JSON, ColumnElement, Connection, Table, bindparam
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

_ROWS_PER_INSERT = 256


class _Among(FunctionElement[bool]):
    """Of a column and a JSON array of texts."""

    inherit_cache = True


@compiles(_Among)
def _compile_among(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, array = (compiler.process(clause, **options) for clause in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"{column} IN (SELECT value FROM json_each({array}))"
    # As a join, PostgreSQL would read the whole of a table that it has not yet analysed.
    return f"{column} = ANY(ARRAY(SELECT json_array_elements_text({array})))"


def among(column: ColumnElement[str], parameter: str) -> ColumnElement[bool]:
    """Whether `column` is in the list that is bound to `parameter`."""
    return _Among(column, bindparam(parameter, type_=JSON))


def insert(connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """A row has each column but the primary key. Many go in a statement, as each gives up the GIL."""
    columns = [column.name for column in table.c if not column.primary_key]
    marks = ", ".join(["?" if connection.dialect.positional else "%s"] * len(columns))
    for start in range(0, len(rows), _ROWS_PER_INSERT):
        some = rows[start : start + _ROWS_PER_INSERT]
        values = ", ".join([f"({marks})"] * len(some))
        statement = f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES {values}"
        connection.exec_driver_sql(statement, tuple(chain.from_iterable(some)))
