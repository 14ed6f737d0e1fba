"""What the scripts beside this one share. `readers.mjs` is the other end."""

import json
import os
import sys
import traceback

import pyarrow as pa
import pyarrow.compute as pc


def serve(*functions):
    """Answers each line with one for every item that the named function gives, and one that ends them."""
    by_name = {function.__name__: function for function in functions}
    for request in map(json.loads, sys.stdin):
        try:
            for item in by_name[request["name"]](**request["args"]) or []:
                print(json.dumps({"item": item}))
            print(json.dumps({"isOver": True}), flush=True)
        # A panic in Rust is no Exception.
        except BaseException:
            print(json.dumps({"error": traceback.format_exc(limit=-2)}), flush=True)
    # The native readers' threads can abort the interpreter as it shuts down.
    os._exit(0)


def stored_rows(table, prefix):
    """Each row's place in Kafka, and its fields but for the nulls."""
    times = pc.divide(table[f"{prefix}timestamp"].cast(pa.int64()), 1000)
    own = [name for name in table.column_names if name[0] != "_" and name != "bucket"]
    added = {name: table[prefix + name] for name in ("topic", "partition", "offset", "epoch", "key")}
    places = pa.table(added | {"timestamp": times}).to_pylist()
    for place, fields in zip(places, table.select(own).to_pylist() if own else [{}] * len(places)):
        yield place | {"fields": {name: value for name, value in fields.items() if value is not None}}
