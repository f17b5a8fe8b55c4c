"""Opens a profiler's SQLite file without changing it or the directory that it is in."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..errors import GvarpError
from .faults import not_understood

MAGIC = b"SQLite format 3\0"


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.execute = connection.execute
        self.tables = {name for (name,) in self.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def has(self, table: str, *columns: str) -> bool:
        present = {name for (name,) in self.execute("SELECT name FROM pragma_table_info(?)", (table,))}
        return table in self.tables and present.issuperset(columns)

    def rows(self, table: str, *columns: str) -> Iterator[tuple]:
        """None of a table that is absent, and None for a column that is: exports differ by version and options."""
        if table in self.tables:
            names = ", ".join(quoted(column) if self.has(table, column) else "NULL" for column in columns)
            return self.execute(f"SELECT {names} FROM {quoted(table)}")
        return iter(())


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def open_database(path: Path, name: Path) -> Iterator[Database]:
    """`name` is the file that the user gave, of which `path` may be an unpacked copy."""
    # An immutable database needs no lock and no journal. But the rows in a write-ahead log would be missed.
    log = Path(f"{path.resolve()}-wal")
    mode = "mode=ro" if log.exists() and log.stat().st_size else "mode=ro&immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            yield Database(connection)
    except sqlite3.Error as error:
        # Python raises this very class for a corrupt file, and a subclass for a query that does not fit the tables.
        if type(error) is not sqlite3.DatabaseError:
            raise not_understood(name, "the profiler", error) from error
        raise GvarpError(
            f"{name} is cut short or damaged ({error}). Copy it again, or let the profiler finish writing it."
        ) from error
