"""The HTML report, in a real browser."""

import shutil

from playwright.sync_api import sync_playwright

from support.records import make_record, write_records

HOSTILE = "<script>document.title='run'</script><img src=x>"


def test_the_page_is_offline_and_shows_markup_as_text(cli, tmp_path):
    records = [
        {
            **make_record((n, 4, 4, 4, 4, 4, 4, 4), n, key=HOSTILE, cycles=600.0 + n),
            "label": HOSTILE,
        }
        for n in range(3, 13)
    ]
    for record in records:
        record["latency"]["clock"] = "wall"  # the page leaves out emulated times
    page_file = tmp_path / "page.html"
    assert cli("report", write_records(tmp_path / "r", records), "--html", page_file).status == 0
    complaints, requests = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("console", complaints.append)
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(page_file.as_uri())
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        text, scripts = page.inner_text("body"), page.locator("script").count()
    assert (complaints, scripts) == ([], 0)
    assert [url for url in requests if not url.startswith("data:")] == [page_file.as_uri()]
    assert len(widths) == 5 and all(widths)
    assert f"-k {HOSTILE}0" in text and "Cache sets overflow in 4 of 10 records" in text


def test_the_page_never_replaces_a_record(cli, tmp_path):
    path = write_records(tmp_path, [make_record()]) / "r00000.json"
    before = path.read_bytes()
    assert cli("report", tmp_path, "--html", path).status == 2
    assert path.read_bytes() == before
