"""Searches every file of some folders for texts, under every compression and encoding that a lake's files have."""

import base64
import gzip
import io
import os
import re
from urllib.parse import unquote

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq


def varint(stream):
    number = shift = 0
    while True:
        byte = stream.read(1)[0]
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return number


def thrift_struct(stream):
    """Enough of Thrift's compact protocol for a page's header."""
    fields, number = {}, 0
    while head := stream.read(1)[0]:
        number, kind = number + (head >> 4), head & 15
        if kind in (5, 6):
            fields[number] = varint(stream) >> 1
        elif kind == 8:
            fields[number] = stream.read(varint(stream))
        elif kind == 12:
            fields[number] = thrift_struct(stream)
        else:
            fields[number] = {1: True, 2: False}[kind]
    return fields


def pages(data):
    """Also a dictionary's entries that no row uses, which a reader would never show."""
    metadata = pq.read_metadata(io.BytesIO(data))
    for group in range(metadata.num_row_groups):
        for column in range(metadata.num_columns):
            chunk = metadata.row_group(group).column(column)
            start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
            stream = io.BytesIO(data[start : start + chunk.total_compressed_size])
            while chunk.compression != "UNCOMPRESSED" and stream.tell() < chunk.total_compressed_size:
                header = thrift_struct(stream)
                levels = sum(header[8].get(each, 0) for each in (5, 6)) if 8 in header else 0
                page = stream.read(header[3])[levels:]
                if page and header.get(8, {}).get(7, True):
                    yield pa.decompress(page, header[2] - levels, chunk.compression.lower(), asbytes=True)


def contents(data):
    yield data
    if data[:4] == b"PAR1" == data[-4:]:
        yield from pages(data)
    elif data[:4] == b"Obj\x01":
        yield from (repr(record).encode() for record in fastavro.reader(io.BytesIO(data)))
    elif data[:2] == b"\x1f\x8b":
        yield from contents(gzip.decompress(data))
    elif data[:4] == b"\x28\xb5\x2f\xfd":
        yield from contents(pa.CompressedInputStream(pa.BufferReader(data), "zstd").read())
    else:
        quoted = re.findall(rb'"([A-Za-z0-9+/]+={0,2})\\?"', data)
        yield from (base64.b64decode(text) for text in quoted if len(text) % 4 == 0)


def traces(folders, texts):
    """The files and folders that hold one of the texts, or are named after it."""
    for root in folders:
        for folder, inner, files in os.walk(root):
            for name in inner + files:
                path = os.path.join(folder, name)
                parts = [unquote(name).encode()]
                if name in files:
                    with open(path, "rb") as file:
                        parts += contents(file.read())
                if any(text.encode() in part for part in parts for text in texts):
                    yield path
