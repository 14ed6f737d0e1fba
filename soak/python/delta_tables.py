"""Reads and maintains Delta tables with delta-rs."""

import os

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder
from deltalake.exceptions import TableNotFoundError
from serve import serve, stored_rows


def load(place):
    options = None
    if place["lake"].startswith("s3:"):
        credentials = {name: os.environ[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION")}
        options = credentials | {"AWS_ENDPOINT_URL": place["endpoint"], "AWS_ALLOW_HTTP": "true"}
    return DeltaTable(f"{place['lake']}/{place['table']}", storage_options=options)


def rows(place, since):
    try:
        table = load(place)
    except TableNotFoundError:
        return []
    query = f"select * from t where _timestamp >= to_timestamp_millis({since})"
    return stored_rows(pa.table(QueryBuilder().register("t", table).execute(query).read_all()), "_")


def maintain(place, work):
    table = load(place)
    if work == "compact":
        table.optimize.compact()
    elif work == "metadata":
        table.create_checkpoint()
    else:
        table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)


serve(rows, maintain)
