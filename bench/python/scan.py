"""Times DuckDB's scan of every column of a Delta table, and of a copy of its rows that delta-rs has just written.

The arguments are the table and the place for the copy.
"""

import sys
import time
from statistics import median

from deltalake import WriterProperties, write_deltalake
from tables import connect, leave

RUNS = 5

table, fresh = sys.argv[1:]
database = connect()
rows = database.execute("FROM delta_scan(?)", [table]).to_arrow_reader()
write_deltalake(fresh, rows, writer_properties=WriterProperties(compression="SNAPPY"))


def seconds(path):
    started = time.perf_counter()
    database.execute("SELECT bit_xor(hash(COLUMNS(*))) FROM delta_scan(?)", [path]).fetchall()
    return time.perf_counter() - started


kept, written = zip(*((seconds(table), seconds(fresh)) for _ in range(RUNS)))
leave({"kept": median(kept), "fresh": median(written)})
