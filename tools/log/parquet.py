"""A log's events as Parquet, one row each, written as they are read."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from auditlens.analysis.logs.kinds import Relation, call_name, keys_in
from auditlens.analysis.logs.tally import type_name
from auditlens.analysis.syscalls import ABI_NAMES

ROW_GROUP_BYTES = 4 << 20  # of the scanner's text
_TEXT, _NUMBER = pa.string(), pa.int64()
# The cells of the scanner's rows, in order.
_CELLS = {
    "time": _NUMBER,
    "serial": _NUMBER,
    "host": _TEXT,
    "records": _NUMBER,
    "bytes": _NUMBER,
    "pid": _NUMBER,
    "comm": _TEXT,
    "type": _TEXT,
    "key": _TEXT,
    "arch": _NUMBER,
    "syscall": _NUMBER,
    "success": pa.bool_(),
    "program": _TEXT,
    "auid": _NUMBER,
    "uid": _NUMBER,
    "euid": _NUMBER,
    "path_is_exact": _TEXT,
    "path": _TEXT,
}
_CHANGED = {"time": pa.timestamp("ms", "UTC"), "arch": _TEXT, "syscall": _TEXT}
SCHEMA = pa.schema({**_CELLS, **_CHANGED, "path_is_exact": pa.bool_()})


def _mapped(column: Any, change: Callable[[Any], object], kind: Any = _TEXT) -> Any:
    """A column has few different values, so each is changed once."""
    encoded = column.combine_chunks().dictionary_encode()
    return pa.array(map(change, encoded.dictionary.to_pylist()), kind).take(encoded.indices)


def _is_exact(letter: str) -> bool | None:
    return None if Relation(letter) is Relation.NO_FILE else Relation(letter).is_exact


def _table(rows: bytes) -> Any:
    read = pyarrow.csv.read_csv(
        io.BytesIO(rows.decode(errors="backslashreplace").encode()),
        pyarrow.csv.ReadOptions(column_names=list(_CELLS), use_threads=False),
        pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False),
        pyarrow.csv.ConvertOptions(column_types=_CELLS, null_values=[""], strings_can_be_null=True),
    )
    calls = pc.binary_join_element_wise(read["arch"].cast(_TEXT), read["syscall"].cast(_TEXT), " ")
    columns = {
        **{name: read[name] for name in _CELLS},
        "type": _mapped(read["type"], type_name),
        "key": _mapped(read["key"], lambda key: ",".join(keys_in(key))),
        "arch": _mapped(read["arch"], lambda arch: ABI_NAMES.get(arch, f"{arch:x}")),
        "syscall": _mapped(calls, lambda call: call_name(*map(int, call.split()))),
        "path_is_exact": _mapped(read["path_is_exact"], _is_exact, pa.bool_()),
    }
    return pa.table(columns).cast(SCHEMA)


class EventWriter:
    def __init__(self, stream: IO[bytes]) -> None:
        self._writer = pyarrow.parquet.ParquetWriter(stream, SCHEMA, compression="zstd")
        self._waiting = bytearray()

    def add(self, rows: bytes) -> None:
        self._waiting += rows
        if len(self._waiting) >= ROW_GROUP_BYTES:
            self._write()

    def _write(self) -> None:
        if self._waiting:
            self._writer.write_table(_table(bytes(self._waiting)))
            self._waiting.clear()

    def close(self) -> None:
        self._write()
        self._writer.close()
