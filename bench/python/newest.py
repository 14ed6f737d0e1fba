"""Reads a table of each key's newest row with DuckDB, and prints its counts and a checksum of each column.

The arguments are the table, Delta or Iceberg, and then the columns.
"""

import json
import sys
from pathlib import Path

import fastavro
from tables import connect, leave

DATA, POSITION_DELETES, EQUALITY_DELETES = range(3)
REMOVED = 2

table, *columns = sys.argv[1:]
database = connect()


def records(path):
    with open(path.removeprefix("file:"), "rb") as file:
        return list(fastavro.reader(file))


def view_delta():
    # `sql` with parameters would load every row.
    database.table_function("delta_scan", [table]).create_view("newest")
    actions = [file.read_text() for file in Path(table, "_delta_log").glob("*.json")]
    return sum('"dataChange":true' in text for text in actions)


def view_iceberg():
    """Applies the deletes by the rules of Iceberg's spec, as joins. No reader at hand copes with millions of equality deletes."""
    version = Path(table, "metadata/version-hint.text").read_text()
    snapshots = json.loads(Path(table, f"metadata/v{version}.metadata.json").read_text())["snapshots"]
    files = [
        (entry["data_file"]["content"], entry["data_file"]["file_path"], entry["sequence_number"] or manifest["sequence_number"])
        for manifest in records(snapshots[-1]["manifest-list"])
        for entry in records(manifest["manifest_path"])
        if entry["status"] != REMOVED
    ]
    database.execute("CREATE TABLE files (content int, filename text, sequence bigint)")
    database.executemany("INSERT INTO files VALUES (?, ?, ?)", files)

    def rows(wanted):
        paths = [path for content, path, _ in files if content == wanted]
        return paths and f"(FROM read_parquet({paths}, filename = true, file_row_number = true) JOIN files USING (filename))"

    by_position, by_key = rows(POSITION_DELETES), rows(EQUALITY_DELETES)
    query = f"SELECT kept.* FROM {rows(DATA)} kept"
    if by_position:
        query += f" ANTI JOIN {by_position} place ON place.file_path = kept.filename AND place.pos = kept.file_row_number"
    if by_key:
        query += f" ANTI JOIN {by_key} later ON later.id = kept.id AND later.sequence > kept.sequence"
    database.sql(query).create_view("newest")
    return len(snapshots)


commits = view_delta() if Path(table, "_delta_log").exists() else view_iceberg()
# Writers differ in whether a time has a zone.
values = [f"epoch_us({name})" if name == "event_time" else name for name in columns]
sums = ", ".join(f"sum(hash(id, {value}))::text" for value in values)
rows, keys, change_sum, *checksums = database.execute(f"SELECT count(*), count(DISTINCT id), sum(change), {sums} FROM newest").fetchone()
leave({"counts": {"rows": rows, "keys": keys, "changeSum": change_sum}, "checksums": dict(zip(columns, checksums)), "commits": commits})
