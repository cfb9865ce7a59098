"""The page, the terminal text and the Parquet file that `log` writes."""

import pandas as pd

from support.logs import START, mixed, path, rising


def test_text_from_the_log_stays_text(cli, tmp_path):
    hostile = "<script>\x1b[2J\n\udcff"
    file = (
        rising()
        .call(hostile, f"/bin/{hostile}", paths=[path(f"/{hostile}")], times=4000)
        .saved(tmp_path)
    )
    done = cli("log", file, "--html", tmp_path / "p.html", "--parquet", tmp_path / "e.parquet")
    page = (tmp_path / "p.html").read_text()
    assert "\x1b" not in done.stdout + page and "<script" not in page and "&lt;script&gt;" in page
    assert pd.read_parquet(tmp_path / "e.parquet")["key"].iloc[-1] == "<script>\\x1b[2J\\x0a\\xff"


def test_parquet_has_a_row_for_each_event(cli, tmp_path):
    file = mixed().saved(tmp_path)
    assert cli("log", file, "--parquet", tmp_path / "e.parquet").status == 0
    frame = pd.read_parquet(tmp_path / "e.parquet")
    assert (len(frame), frame["bytes"].sum()) == (11, file.stat().st_size)
    first = frame.iloc[0]
    assert (first["syscall"], first["path"], first["success"]) == (
        "openat",
        "/srv/app/data/file-a",
        True,
    )
    assert first["time"].timestamp() == START + 0.01 and frame["key"].iloc[6] == "a,b"
    assert cli("log", file, "--parquet", file).status == 2 and file.read_text() == mixed().text
