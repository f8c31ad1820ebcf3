"""How much memory there is."""

from functools import cache


@cache
def usable_bytes() -> float:
    """DuckDB's own limit, which is four fifths of what the machine or the container has."""
    import duckdb

    with duckdb.connect() as database:
        return float(database.sql("SELECT parse_formatted_bytes(current_setting('memory_limit'))").fetchall()[0][0])


def size_text(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e8 else f"{count / 1e6:,.1f} MB"
