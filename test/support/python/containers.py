"""Writes container files with fastavro, and compares tables with what fastavro reads from such files."""

import datetime
import struct
import zlib
from decimal import Decimal
from io import BytesIO
from uuid import UUID

import fastavro
import pyarrow as pa
from fastavro._read import BLOCK_READERS
from fastavro._write import BLOCK_WRITERS
from readers import read


def lend_codec(name, compress, decompress):
    """fastavro wants further packages for two codecs, which pyarrow has."""
    BLOCK_WRITERS[name] = lambda out, data, _level: fastavro.schemaless_writer(out, "bytes", compress(data))
    BLOCK_READERS[name] = lambda source: BytesIO(decompress(fastavro.schemaless_reader(source, "bytes")))


def unsnappy(data):
    # The size is a varint without zigzag, which an Avro long would have.
    zigzag = fastavro.schemaless_reader(BytesIO(data), "long")
    return pa.decompress(data[:-4], (zigzag << 1) ^ (zigzag >> 63), "snappy", asbytes=True)


lend_codec("snappy", lambda data: pa.compress(data, "snappy", asbytes=True) + struct.pack(">I", zlib.crc32(data)), unsnappy)
lend_codec(
    "zstandard",
    lambda data: pa.compress(data, "zstd", asbytes=True),
    lambda data: pa.CompressedInputStream(pa.BufferReader(data), "zstd").read(),
)


def same(wanted, got):
    if isinstance(wanted, dict) and isinstance(got, list):
        got = dict(got)
    if isinstance(wanted, dict) and isinstance(got, dict) and wanted.keys() == got.keys():
        return all(same(wanted[name], got[name]) for name in wanted)
    if isinstance(wanted, datetime.timedelta):
        return wanted == datetime.timedelta(days=30 * got["months"] + got["days"], milliseconds=got["milliseconds"])
    if isinstance(got, dict):
        branches = [value for value in got.values() if value is not None]
        return len(branches) == 1 and same(wanted, branches[0])
    if isinstance(wanted, list):
        return isinstance(got, list) and len(wanted) == len(got) and all(map(same, wanted, got))
    if isinstance(wanted, (Decimal, UUID)) and isinstance(got, str):
        return wanted == type(wanted)(got)
    if isinstance(wanted, bytes) and isinstance(got, str):
        return wanted == UUID(got).bytes
    if isinstance(wanted, datetime.time):
        micros = ((wanted.hour * 60 + wanted.minute) * 60 + wanted.second) * 10**6 + wanted.microsecond
        return got in (micros, micros / 1000)
    return wanted == got or (wanted != wanted and got != got)


def cell_of(row, name, wanted):
    """fastavro leaves a time in nanoseconds as its count."""
    got = row[name]
    if not (isinstance(wanted, int) and isinstance(got, datetime.datetime)):
        return got
    micros = (got - datetime.datetime(1970, 1, 1, tzinfo=got.tzinfo)) // datetime.timedelta(microseconds=1)
    return micros * 1000 + (row.get(f"{name}_nanos") or 0)


def differences(file, table, topic):
    with open(file, "rb") as source:
        content = source.read()
    # fastavro takes metadata for text, and some files repeat their sync marker there.
    records = list(fastavro.reader(BytesIO(content.replace(content[-16:], b"sync" * 4))))
    rows = read(table, filter=f"_topic = '{topic}'").to_pylist() if records else []
    rows.sort(key=lambda row: row["_offset"])
    if [row["_offset"] for row in rows] != list(range(len(records))):
        return [f"{file}: {len(rows)} rows for {len(records)} records"]
    return [
        f"{file}, record {row['_offset']}, {name}: {row[name]!r}, not {value!r}"
        for record, row in zip(records, rows)
        for name, value in record.items()
        if not same(value, cell_of(row, name, value))
    ]
