"""The audit's web page: its size and contents, and how it behaves in a browser."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gpu_ensembles import audit_labels
from gpu_ensembles.audit.text import cell_text, percent

MARKUP = "</script><img src=x onerror=\"document.title='ran'\">{{ 7*7 }}&amp;"
MAX_BYTES = 5_000_000


def made_audit(classes, n_rows=300, noise=0.2):
    """The audit of a model that knows the true classes."""
    random, n_classes = np.random.default_rng(0), len(classes)
    true = np.arange(n_rows) % n_classes
    given = (true + (random.random(n_rows) < noise)) % n_classes
    probabilities = (1 - noise) * np.eye(n_classes) + noise * np.roll(np.eye(n_classes), 1, axis=1)
    probabilities = probabilities[true] + random.random((n_rows, n_classes)) / 100
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return audit_labels(None, np.sort(classes)[given], pred_probs=probabilities)


@pytest.fixture(scope="module")
def audit():
    return made_audit(["cat", "dog", "fox"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


def test_a_million_rows_make_a_small_page(audit, path):
    table = audit.table.iloc[np.arange(10**6) % 300].reset_index(drop=True)
    replace(audit, table=table).to_html(path, np.broadcast_to(np.pi, (10**6, 3000)))
    assert path.stat().st_size < MAX_BYTES
    assert "The first 1,000 of the" in path.read_text("utf-8")
    assert "The first 40 of 3,000 columns" in path.read_text("utf-8")


def test_thousands_of_classes_and_long_texts_make_a_small_page(audit, path):
    # No character takes more bytes in the page than a quote.
    long = '"' * 2000
    classes = pd.Index([f"{long}{k}" for k in range(2000)])
    columns = {"given": classes, "suggested": classes[::-1], "p_wrong": 0.9, "flagged": True}
    replace(
        audit,
        table=pd.DataFrame(columns, classes),
        noise_matrix=pd.DataFrame(np.full((2000, 2000), 1 / 2000), classes, classes),
        warnings=[long] * 1000,
    ).to_html(
        path, pd.DataFrame(long, classes, classes[:50], object), title=long, notes=[long] * 1000
    )
    assert path.stat().st_size < MAX_BYTES
    assert "classes with the most wrong labels, of 2,000" in path.read_text("utf-8")


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table, None])
def test_rows_may_be_any_table(audit, path, convert):
    cells = {"name": [f"name{k}." for k in range(300)], "size": np.full(300, 0.1, np.float32)}
    audit.to_html(path, convert(cells) if convert else pd.DataFrame(cells).to_numpy())
    first = audit.most_suspect().index[0]
    line = path.read_text("utf-8").partition(f'<th scope="row">{first}</th><td>')[2].split("\n")[0]
    assert f"<td>name{first}.</td><td>0.1</td>" in line


@pytest.mark.parametrize(
    "classes",
    [[False, True], [1.0, 2.0], np.array(["2024-01-01", "2024-01-02"], "datetime64[D]")],
)
@pytest.mark.parametrize("noise", [0, 0.2])
def test_labels_may_be_of_any_type(path, classes, noise):
    made_audit(classes, 100, noise).to_html(path)
    assert ("No row is flagged" in path.read_text("utf-8")) == (noise == 0)


def test_rows_that_do_not_match_leave_the_earlier_page(audit, path):
    path.write_text("earlier")
    with pytest.raises(ValueError, match="300 rows"):
        audit.to_html(path, np.zeros((299, 2)))
    named = replace(audit, table=audit.table.rename(index=lambda k: k // 2))
    with pytest.raises(ValueError, match="another order"):
        named.to_html(path, named.table[::-1])
    assert path.read_text() == "earlier"


def test_values_as_text():
    values = [None, np.nan, pd.NaT, 3.0, 1234567.891, np.inf, [1, 2], " 007"]
    assert list(map(cell_text, values)) == ["", "", "", "3", "1234567.891", "inf", "[1, 2]", " 007"]
    assert [percent(p) for p in (0, 0.001, 0.5, 0.999)] == ["0%", "<1%", "50%", ">99%"]


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def page(browser, path):
    """Fails the test after an error, a breach of the page's policy, or a request for more."""
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda sent: sent.url == path.as_uri() or problems.append(sent.url))
    yield page
    page.close()
    assert not problems


def shown(page, column):
    return page.locator(
        f"#suspects tbody tr:not([hidden]) > :nth-child({column})"
    ).all_inner_texts()


def test_the_table_sorts_and_filters(audit, page, path):
    prices = [f"{(k - 150) * 1.25}".replace(".", ",") if k % 9 else "?" for k in range(300)]
    names = [f"Item{k}x" for k in range(300)]
    audit.to_html(path, pd.DataFrame({"price": prices, "name": names}))
    page.goto(path.as_uri())
    rows, flagged = list(map(int, shown(page, 1))), audit.most_suspect()
    assert rows[: len(flagged)] == flagged.index.tolist()

    priced = sorted(k for k in rows if k % 9)
    page.get_by_role("button", name="price").click()
    assert shown(page, 6)[: len(priced)] == [prices[k] for k in priced]
    page.keyboard.press("Enter")
    assert shown(page, 6)[: len(priced)] == [prices[k] for k in priced[::-1]]
    assert page.locator("#suspects [aria-sort=descending]").inner_text() == "price"

    page.get_by_label("Given label").select_option(label="dog")
    page.get_by_label("Flagged only").check()
    dogs = flagged.index[flagged["given"] == "dog"]
    assert set(map(int, shown(page, 1))) == set(dogs)
    page.get_by_label("Search").fill(f"item{dogs[0]}X")
    assert shown(page, 7) == [names[dogs[0]]]
    assert page.locator("#count").inner_text() == f"1 of {len(rows)} rows"
    page.get_by_label("Suggested label").select_option(label="dog")
    assert not shown(page, 1)


def test_text_stays_text_and_fits_a_narrow_screen(page, path):
    label = MARKUP[:55]
    audit = made_audit([label, "w" * 500, "z"])
    audit = replace(audit, table=audit.table.rename(index=lambda _: label), warnings=[MARKUP])
    rows = pd.DataFrame({label: [MARKUP] * 300, "long": "w" * 500})
    audit.to_html(path, rows, title=f"{MARKUP}\udcff", notes=["w" * 500])
    page.goto(path.as_uri())
    assert page.title() == f"Label audit: {MARKUP}?"
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert page.locator("#warnings li").inner_text() == shown(page, 6)[0] == MARKUP
    assert shown(page, 1)[0] == label
    assert page.get_by_role("button", name=label).count() == 1
    assert page.locator("#matrix tbody th").first.get_attribute("title") == label
    policy = page.locator("meta[http-equiv]").get_attribute("content")
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy
    for width in (320, 800, 1300):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
