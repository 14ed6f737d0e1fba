"""Reads a run's output with DuckDB, and prints its counts, the times of three queries, and a checksum of each column.

Checksums ignore the order of rows and the width of a type, but tie each value to its partition and offset. They are
given for all rows and, to compare with a peer that reads fewer events, for those below the offset `head`.
"""

import json
import os
import sys
import time
from operator import itemgetter
from pathlib import Path

import duckdb

job = json.loads(sys.argv[1])
# An event's place in the order in which they were generated.
INDEX = f"_offset * {job.get('partitions', 1)} + _partition"
# Statistics can skip most rows for the time, and none for the key.
QUERIES = {
    "scan": "true",
    "time": "_timestamp BETWEEN '2026-03-01 12:00:00' AND '2026-03-01 12:10:00'",
    "key": "_key = 'user-4242'::BLOB",
}

output = Path(job["output"])
if (output / "_delta_log").exists():
    from deltalake import DeltaTable

    files = DeltaTable(output).file_uris()
else:
    files = [str(file) for file in output.rglob("*.parquet")]

database = duckdb.connect(config={"autoinstall_known_extensions": False})
database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
landed = database.read_parquet(files, union_by_name=True, hive_partitioning=False)
# Sluice's added columns have a longer prefix in Iceberg.
landed = landed.select(*(duckdb.ColumnExpression(name).alias(name.removeprefix("_kafka")) for name in landed.columns))


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def comparable(value, kind):
    """SQL for a value in a form whose hash does not depend on the writer's choice of width, or its order of keys."""
    if kind.id == "struct":
        members = ", ".join(comparable(f"{value}.{quoted(name)}", member) for name, member in sorted(kind.children, key=itemgetter(0)))
        return f"if({value} IS NULL, NULL, row({members}))"
    if kind.id == "list":
        return f"list_transform({value}, lambda item: {comparable('item', kind.child)})"
    if kind.id == "map":
        entry = f"row(entry.key, {comparable('entry.value', kind.value)})"
        return f"list_sort(list_transform(map_entries({value}), lambda entry: {entry}))"
    return value + {"integer": "::BIGINT", "decimal": "::VARCHAR"}.get(kind.id, "")


def hmac(text, key):
    """SQL for the hex HMAC-SHA-256 of a string, under a key of at most 64 bytes."""
    inner, outer = (bytes(byte ^ pad for byte in key.encode().ljust(64, b"\0")).hex() for pad in (0x36, 0x5C))
    return f"sha256(unhex('{outer}') || unhex(sha256(unhex('{inner}') || encode({text}))))"


def checksums():
    columns = {name: comparable(quoted(name), kind) for name, kind in zip(landed.columns, landed.types)}
    # The run without the rule says what the hashes must be.
    if "hashKey" in job:
        columns[job["hashed"]] = hmac(quoted(job["hashed"]), job["hashKey"])
    sums = ", ".join(f"sum(hash(hash({column}) // 2 + _place // 2))" for column in columns.values())
    source = f"(SELECT *, hash({INDEX}) AS _place FROM landed)"
    groups = database.execute(f"SELECT _offset < {job['head']}, {sums} FROM {source} GROUP BY 1").fetchall()

    def total(groups):
        return {name: f"{sum(group[at] for group in groups) % 2**64:016x}" for at, name in enumerate(columns, 1)}

    return {"all": total(groups), "head": total([group for group in groups if group[0]])}


def seconds(condition):
    """How long it takes to read every column of the rows that meet a condition."""
    started = time.perf_counter()
    database.execute(f"SELECT bit_xor(hash(COLUMNS(*))) FROM landed WHERE {condition}").fetchall()
    return time.perf_counter() - started


landed.create_view("landed")
rows, offsets, index_sum = database.execute(f"SELECT count(*), count(DISTINCT {INDEX}), sum({INDEX}) FROM landed").fetchone()
summary = {
    "rows": rows,
    "offsets": offsets,
    "indexSum": index_sum,
    "folders": len({Path(file).parent for file in files}),
    "files": len(files),
    "bytes": sum(os.path.getsize(file) for file in files),
    **(checksums() if job["checksums"] else {}),
    **({"querySeconds": {name: seconds(condition) for name, condition in QUERIES.items()}} if job.get("queries") else {}),
}
print(json.dumps(summary), flush=True)
os._exit(0)  # The native readers' threads can abort the interpreter as it shuts down.
