"""Cuts Sluice's log of changes into one folder of Parquet for each batch, for a peer that cannot read Kafka.

The arguments are the log, the size of a batch, the output, and then the columns.
"""

import sys

from tables import connect, leave

log, size, output, *columns = sys.argv[1:]
rows = f"SELECT {', '.join(columns)}, change // {size} AS batch FROM delta_scan($log)"
connect().execute(f"COPY ({rows}) TO $output (FORMAT parquet, PARTITION_BY batch)", {"log": log, "output": output})
leave()
