"""Statements about thousands of rows. SQLAlchemy takes longer over each value than the database does."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from sqlalchemy import JSON, ColumnElement, Connection, Table, bindparam, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

_ROWS_PER_INSERT = 256


class _Members(FunctionElement[str]):
    """The texts in a JSON array, as a table."""

    name = "members"
    inherit_cache = True


@compiles(_Members)
def _compile_members(element: _Members, compiler: SQLCompiler, **options: Any) -> str:
    function = "json_each" if compiler.dialect.name == "sqlite" else "json_array_elements_text"
    return f"{function}({compiler.process(element.clauses, **options)})"


def among(column: ColumnElement[str], parameter: str) -> ColumnElement[bool]:
    """Whether `column` is in the list that is bound to `parameter`."""
    return column.in_(select(_Members(bindparam(parameter, type_=JSON)).table_valued("value").c.value))


def insert(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """The rows have the same keys, in the same order. Many go in a statement, as each gives up the GIL."""
    for start in range(0, len(rows), _ROWS_PER_INSERT):
        some = rows[start : start + _ROWS_PER_INSERT]
        marks = ", ".join(["?" if connection.dialect.positional else "%s"] * len(some[0]))
        values = ", ".join([f"({marks})"] * len(some))
        statement = f"INSERT INTO {table.name} ({', '.join(some[0])}) VALUES {values}"
        connection.exec_driver_sql(statement, tuple(chain.from_iterable(row.values() for row in some)))
