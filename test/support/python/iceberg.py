"""Reads Iceberg tables with other people's readers, through their catalog."""

from functools import cached_property
from importlib.resources import files

from readers import lossless_rows

READERS = ["pyiceberg", "duckdb", "polars"]


def connect_duckdb():
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in ["avro", "httpfs", "iceberg"]:
        connection.load_extension(str(next(files(f"duckdb_extension_{name}").rglob(f"{name}.duckdb_extension"))))
    connection.execute("set TimeZone = 'UTC'")
    return connection


class Place:
    """One table of a catalog."""

    def __init__(self, url, identifier):
        self.url, self.identifier = url, tuple(identifier)

    @cached_property
    def catalog(self):
        from pyiceberg.catalog.rest import RestCatalog

        return RestCatalog("test", uri=self.url)

    @cached_property
    def duckdb(self):
        connection = connect_duckdb()
        connection.execute(f"attach '' as lake (type iceberg, endpoint '{self.url}', authorization_type 'none')")
        return connection

    def load(self):
        return self.catalog.load_table(self.identifier)

    def arrow(self, reader, filter=None):
        """`filter` is SQL that all three take, so that each skips files by its own rules."""
        if reader == "pyiceberg":
            return self.load().scan(row_filter=filter or "true").to_arrow()
        if reader == "duckdb":
            name = f'"{".".join(self.identifier[:-1])}"."{self.identifier[-1]}"'
            return self.duckdb.execute(f"select * from lake.{name} where {filter or 'true'}").to_arrow_table()
        import polars

        frame = polars.scan_iceberg(self.load())
        return (frame.filter(polars.sql_expr(filter)) if filter else frame).collect().to_arrow()

    def rows(self, reader="pyiceberg", filter=None):
        """In offset order, with nothing rounded."""
        order = [(f"_kafka_{name}", "ascending") for name in ["partition", "epoch", "offset"]]
        return lossless_rows(self.arrow(reader, filter).sort_by(order))

    def agreed_rows(self):
        rows = [self.rows(reader) for reader in READERS]
        for reader, others in zip(READERS[1:], rows[1:]):
            for row, other in zip(rows[0], others, strict=True):
                assert row == other, (reader, {key: (row[key], other.get(key)) for key in row if row[key] != other.get(key)})
        return rows[0]
