"""Merges the batches that batches.py has cut into a new table, with delta-rs and the codec that Sluice uses."""

import os
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, WriterProperties

batches, output = sys.argv[1:]
table = None
for folder in sorted(Path(batches).iterdir(), key=lambda folder: int(folder.name.removeprefix("batch="))):
    changes = pq.read_table(folder, partitioning=None)
    # A merge takes at most one change for each key.
    newest = changes.select(["id", "change"]).group_by("id").aggregate([("change", "max")])["change_max"]
    changes = changes.filter(pa.compute.is_in(changes["change"], newest))
    table = table or DeltaTable.create(output, changes.schema)
    properties = WriterProperties(compression="SNAPPY")
    merge = table.merge(changes, "old.id = new.id", source_alias="new", target_alias="old", writer_properties=properties)
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
os._exit(0)  # The native readers' threads can abort the interpreter as it shuts down.
