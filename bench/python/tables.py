"""What the scripts that read tables with DuckDB share."""

import json
import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "test/support/python"))
from readers import connect_duckdb


def connect():
    database = connect_duckdb()
    database.execute("SET enable_progress_bar = false")
    return database


def leave(result=None):
    """Prints the result as JSON and ends at once: the native readers' threads can abort the interpreter as it shuts down."""
    print(json.dumps(result), flush=True)
    os._exit(0)
