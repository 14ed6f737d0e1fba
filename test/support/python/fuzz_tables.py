"""Reads the files that a case has landed with pyarrow, in the form of `readers.lossless_rows` but a column at a time."""

from base64 import b64encode

import pyarrow as pa
import pyarrow.parquet as pq
from readers import float_of, joining_nanos

pa.set_cpu_count(1)
pa.set_io_thread_count(1)


def scalars(array):
    types, kind = pa.types, array.type
    if types.is_timestamp(kind) or types.is_int64(kind):
        return array.view(pa.int64()).cast(pa.string()).to_pylist()
    values = (array.view(pa.int32()) if types.is_date32(kind) else array).to_pylist()
    if types.is_decimal(kind):
        return [None if value is None else format(value, "f") for value in values]
    if types.is_floating(kind):
        return [None if value is None else float_of(value) for value in values]
    if types.is_binary(kind):
        return [None if value is None else b64encode(value).decode() for value in values]
    return values


def cells(array, kind):
    """`kind` is the type in the table's schema, which may have gained fields since the file was written."""
    if isinstance(kind, str):
        return scalars(array)
    if kind["type"] == "struct":
        children = dict(zip((field.name for field in array.type), array.flatten()))
        names = [field["name"] for field in kind["fields"]]
        columns = [
            cells(children[name], field["type"]) if name in children else [None] * len(array)
            for name, field in zip(names, kind["fields"])
        ]
        values = [dict(zip(names, each)) for each in zip(*columns)]
    else:
        if kind["type"] == "array":
            items = cells(array.values, kind["elementType"])
        else:
            items = list(map(list, zip(scalars(array.keys), cells(array.items, kind["valueType"]))))
        offsets = array.offsets.to_pylist()
        values = [items[start:end] for start, end in zip(offsets, offsets[1:])]
    if array.null_count == 0:
        return values
    return [value if is_valid else None for value, is_valid in zip(values, array.is_valid().to_pylist())]


def wrong_bounds(file):
    """Compares the last row group's statistics with those that pyarrow writes for the same rows."""
    last, out = file.num_row_groups - 1, pa.BufferOutputStream()
    pq.write_table(file.read_row_group(last, use_threads=False), out, compression="none", store_decimal_as_integer=True)
    ours, theirs = file.metadata.row_group(last), pq.read_metadata(pa.BufferReader(out.getvalue())).row_group(0)
    for at in range(ours.num_columns):
        column = ours.column(at)
        stated, true = column.statistics, theirs.column(at).statistics
        if stated is None or true is None:
            continue
        if stated.has_null_count and stated.null_count != true.null_count:
            yield f"{column.path_in_schema} is said to have {stated.null_count} nulls, and has {true.null_count}"
        if stated.has_min_max and true.has_min_max:
            is_wide = column.physical_type == "FIXED_LEN_BYTE_ARRAY"
            bounds = [stated.min_raw, true.min_raw, true.max_raw, stated.max_raw]
            bounds = [int.from_bytes(each, "big", signed=True) for each in bounds] if is_wide else bounds
            if not bounds[0] <= bounds[1] <= bounds[2] <= bounds[3]:
                yield f"{column.path_in_schema} is said to lie in {bounds[::3]}, and lies in {bounds[1:3]}"


def read_landing(landing, content):
    """The rows, with their partition values as text, and what is wrong with the statistics of a few files."""
    content, at, groups, problems = pa.py_buffer(content), 0, [], []
    for index, each in enumerate(landing["files"]):
        file = pq.ParquetFile(pa.BufferReader(content.slice(at, each["size"])), page_checksum_verification=True)
        at += each["size"]
        table = file.read(use_threads=False)
        if index % (len(landing["files"]) // 3 + 1) == 0:
            problems += wrong_bounds(file)
        if not groups or groups[-1][0][0].schema != table.schema:
            groups.append(([], []))
        groups[-1][0].append(table)
        groups[-1][1].extend([each["partitionValues"]] * len(table))
    rows, has_nanos = [], "sluice.nanosOf" in str(landing["schema"])
    for tables, partitions in groups:
        array = pa.concat_tables(tables).to_struct_array().combine_chunks()
        for row, partition in zip(cells(array, landing["schema"]), partitions):
            row.update(partition)
            rows.append(joining_nanos(row) if has_nanos else row)
    return rows, problems
