"""Records as CSV, Parquet and JSON."""

from __future__ import annotations

import pandas as pd

from auditlens.report.text import printable

_STARTS_A_FORMULA = ("=", "+", "-", "@")


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if cell.lstrip().startswith(_STARTS_A_FORMULA) else text


def as_csv(frame: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    cells = {name: column.map(_inert) for name, column in frame.items()}
    return pd.DataFrame(cells).to_csv(index=False).encode()


def as_json(frame: pd.DataFrame) -> bytes:
    return f'{{"rows": {frame.convert_dtypes().to_json(orient="records")}}}\n'.encode()


def as_parquet(frame: pd.DataFrame) -> bytes:
    return frame.to_parquet(index=False)
