"""Times DuckDB's scan of a Delta table's columns, and of the same in a freshly written table. Those two are the arguments."""

import sys
import time
from statistics import median

from tables import connect, leave

RUNS = 5

tables = sys.argv[1:]
database = connect()
columns = database.table_function("delta_scan", tables[:1]).columns
query = f"SELECT count(*), {', '.join(f'bit_xor(hash({name}))' for name in columns)} FROM delta_scan(?)"


def scan(table):
    started = time.perf_counter()
    rows, *_ = database.execute(query, [table]).fetchone()
    return rows, time.perf_counter() - started


runs = [[scan(table) for table in tables] for _ in range(RUNS)]
counts = {rows for run in runs for rows, _ in run}
assert len(counts) == 1, f"the tables differ in their counts of rows: {counts}"
kept, fresh = (median(seconds for _, seconds in scans) for scans in zip(*runs))
leave({"kept": kept, "fresh": fresh})
