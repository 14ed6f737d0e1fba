"""Reads and maintains Iceberg tables with pyiceberg."""

import os
from datetime import datetime, timedelta, timezone

from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import NoSuchTableError
from serve import serve, stored_rows


def load(place):
    access = {
        "s3.endpoint": place["endpoint"],
        "s3.region": os.environ["AWS_REGION"],
        "s3.resolve-region": "false",
        "s3.access-key-id": os.environ["AWS_ACCESS_KEY_ID"],
        "s3.secret-access-key": os.environ["AWS_SECRET_ACCESS_KEY"],
    }
    return RestCatalog("soak", uri=place["catalog"], **access).load_table((place["namespace"], place["table"]))


def rows(place, since):
    try:
        table = load(place)
    except NoSuchTableError:
        return []
    recent = f"_kafka_timestamp >= '{datetime.fromtimestamp(since / 1000, timezone.utc).isoformat()}'"
    return stored_rows(table.scan(row_filter=recent).to_arrow(), "_kafka_") if table.current_snapshot() else []


def maintain(place, work):
    """pyiceberg does not compact."""
    table = load(place)
    if work == "metadata":
        table.transaction().set_properties(comment=f"{datetime.now()}").commit_transaction()
    else:
        table.maintenance.expire_snapshots().older_than(datetime.now(timezone.utc) - timedelta(seconds=5)).commit()


serve(rows, maintain)
