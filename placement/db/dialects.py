"""The few expressions that are spelled differently for each engine."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class InFew(FunctionElement[bool]):
    """`column IN subquery`, for a subquery of few rows from which the plan should start."""

    inherit_cache = True


@compiles(InFew)
def _in_few(element: InFew, compiler: SQLCompiler, **options: Any) -> str:
    column, subquery = (compiler.process(each, **options) for each in element.clauses)
    if compiler.dialect.name == "postgresql":
        # A prepared plan cannot know that the rows are few, and would scan for them.
        return f"{column} = ANY(ARRAY{subquery})"
    return f"{column} IN {subquery}"


def as_text(*columns: sa.ColumnElement[Any], separator: str) -> sa.ColumnElement[str]:
    first, *rest = (c if isinstance(c.type, sa.String) else sa.cast(c, sa.String) for c in columns)
    for column in rest:
        first = first + sa.literal_column(f"'{separator}'", sa.String) + column
    return first
