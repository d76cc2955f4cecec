"""The audit's page as a reviewer uses it, in headless Chromium."""

import io
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gpu_ensembles.cli import main
from gpu_ensembles.tables.writer import write_table
from tests.audit.made import made_audit

MARKUP = "</script><img src=x onerror=\"document.title='ran'\">{{ 7*7 }}&amp;<!--"
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 50)).round(2)).add_prefix("c")
X["c45"] += 5 * (np.arange(300) % 3)
FIRST_CELL = 7


@pytest.fixture(scope="module")
def audit():
    return made_audit(["cat", "dog", "fox"], X=X)


def shown(page, column):
    cells = page.locator(f"#list tbody tr:not([hidden]) > :nth-child({column})")
    return cells.all_text_contents()


def start(page, path, *keys):
    page.goto(path.as_uri())
    page.locator("#start").press("Enter")
    for key in keys:
        page.keyboard.press(key)


def download(page, path):
    with page.expect_download() as sent:
        page.locator("#download").press("Enter")
    sent.value.save_as(file := path.with_name(sent.value.suggested_filename))
    return file


def load(page, text):
    page.evaluate("document.getElementById('message').textContent = ''")
    file = {"name": "old.csv", "mimeType": "text/csv", "buffer": text.encode()}
    page.locator("#file").set_input_files(file)
    return page.locator("#message", has_text="old.csv").inner_text()


def test_decide_reload_download_and_audit_again(audit, page, path):
    rows, checks = audit.next_to_review(6), [f"k{k}" for k in range(300)]
    audit.to_html(path, X, next_rows=6, row_checks=checks)
    start(page, path, "1", "2", "1", "z", "4", "5")
    assert page.locator("#view-progress").inner_text() == "4 of 6 in this round decided"

    audit.to_html(path, X, next_rows=6, row_checks=checks, title="Made again")
    start(page, path, "3", *"FO", "Enter", "3", *"elk", "Enter", "Enter")
    assert page.locator("#message").inner_text().startswith("This round is done")
    file = download(page, path)
    labels = [rows["given"].iloc[0], rows["suggested"].iloc[1], "(wrong)", "", "fox", "elk"]
    assert pd.read_csv(file, keep_default_na=False).to_dict("list") == {
        "row": rows.index.tolist(),
        "given": rows["given"].tolist(),
        "reviewed_label": [*labels[:-1], "(new) elk"],
        "row_check": [checks[row] for row in rows.index],
    }
    assert page.locator("#command").inner_text() == f'audit = audit.update("{file.name}")'
    later = audit.update(file)
    pd.testing.assert_frame_equal(later.table, audit.update(pd.Series(labels, rows.index)).table)

    # The next page's download still has the first round.
    later.to_html(path, X, row_checks=checks)
    start(page, path, "1", "Escape")
    assert not page.locator("#earlier").is_visible()
    text = file.read_text()
    assert audit.update(download(page, path)).n_reviewed == 6
    # In another browser it has them only once their file is loaded.
    page.evaluate("localStorage.clear()")
    page.reload()
    assert page.locator("#earlier").is_visible()
    load(page, text)
    assert not page.locator("#earlier").is_visible()


def test_decisions_never_reach_another_tables_rows(audit, page, path):
    audit.to_html(path, X)
    start(page, path, "1", "1", "Escape")
    text, first = download(page, path).read_text(), audit.next_to_review().index[0]
    edited = X.copy()
    edited.loc[first, "c0"] = 99
    audit.to_html(path, edited)
    page.reload()
    assert shown(page, 6)[:3] == ["", "right", ""]
    made_audit(["cat", "dog", "fox"], X=X + 1).to_html(path, X)
    page.reload()
    assert not any(shown(page, 6))

    made_audit(["ant", "bee", "fly"], X=X).to_html(path, X)
    page.reload()
    assert f"row {first} differs" in load(page, text)
    assert "no column" in load(page, "a,b\n1,2\n")
    assert not any(shown(page, 6))


def test_a_loaded_file_is_read_by_the_commands_columns_and_not_the_tables(audit, page, path):
    audit.to_html(path, X)
    page.goto(path.as_uri())
    row, given = next(audit.next_to_review()["given"].items())
    load(
        page, f"audit_row,given,audit_reviewed_label,row,reviewed_label\n{row},{given},{given},a,b"
    )
    assert shown(page, 6)[0] == "right"


def test_any_text_makes_the_round_trip(page, path, tmp_path):
    classes = ["=1+1", "'=own", 'a,"b"\n;c', "-3", "NA", "Muñoz " + "x" * 100]
    audit = made_audit(classes, index=[f"@{k}" for k in range(300)])
    rows = audit.next_to_review(30)
    assert set(rows["given"]) == set(classes)
    audit.to_html(path, next_rows=30)
    start(page, path, *"1" * 30)
    file = download(page, path)
    columns = {"row": list(rows.index), "given": list(rows["given"])}
    write_table(tmp_path / "own.csv", [pa.table(columns | {"reviewed_label": columns["given"]})])
    assert file.read_bytes() == (tmp_path / "own.csv").read_bytes()
    assert (audit.update(file).n_reviewed, audit.update(file).n_found) == (30, 0)

    page.on("dialog", lambda dialog: dialog.accept())
    text = file.read_text("utf-8")
    resaved = pd.read_csv(io.StringIO(text), na_filter=False).to_csv(sep=";", index=False)
    for form in text, "\ufeff" + resaved:
        page.locator("#clear").click()
        assert not any(shown(page, 6))
        assert load(page, form).startswith("Loaded 30 decisions")
        assert download(page, path).read_text("utf-8") == text


def test_a_browser_that_stores_nothing_says_so_first(audit, page, path):
    audit.to_html(path)
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    page.goto(path.as_uri())
    assert "will not store" in page.get_by_role("alert").inner_text()
    start(page, path, "1", "Escape")
    assert len(pd.read_csv(download(page, path))) == 1


def test_a_row_opens_with_all_its_columns_and_the_evidence(audit, page, path):
    audit.to_html(path, X)
    row = audit.most_suspect(3).index[-1]
    why = audit.explain(row).iloc[0]
    page.goto(path.as_uri())
    page.get_by_label("Go to row").fill("1000")
    page.keyboard.press("Enter")
    assert "not among" in page.locator("#message").inner_text()
    page.get_by_label("Go to row").fill(str(row))
    page.keyboard.press("Enter")
    for column, source in (2, row), (3, why["neighbors"][0].row):
        cells = page.locator(f"#cells td:nth-child({column})").all_text_contents()
        assert list(map(float, cells)) == X.loc[source].tolist()
    assert page.locator(".telling caption").first.inner_text() == f"c45 is {X['c45'][row]:g}"
    similar = [
        f"Row {each.row} {each.label}{' flagged' * each.flagged}" for each in why["neighbors"]
    ]
    assert page.locator(".similar li").all_text_contents() == similar
    page.keyboard.press("Escape")
    page.wait_for_selector("#list tbody button:focus")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    names = shown(page, 1)
    assert page.locator("#view-name").inner_text() == f"Row {names[names.index(str(row)) + 1]}"


def test_the_list_sorts_filters_and_prints(audit, page, path):
    prices = [f"${k * 12.5:,.2f}" if k % 9 else "?" for k in range(300)]
    names = [f"Muñoz{k}x" for k in range(300)]
    audit.to_html(path, pd.DataFrame({"price": prices, "name": names}).join(X))
    page.goto(path.as_uri())
    rows, flagged = list(map(int, shown(page, 1))), audit.most_suspect()
    frame = page.locator(".tall")
    frame.evaluate("frame => frame.scrollTop = 500")
    priced = sorted(k for k in rows if k % 9)
    page.get_by_role("button", name="price").click()
    assert shown(page, FIRST_CELL)[: len(priced)] == [prices[k] for k in priced]
    assert frame.evaluate("frame => frame.scrollTop") == 0
    page.keyboard.press("Enter")
    assert shown(page, FIRST_CELL)[: len(priced)] == [prices[k] for k in priced[::-1]]

    page.locator("#given").select_option(label="dog")
    page.locator("#show").select_option("flagged")
    dogs = flagged.index[flagged["given"] == "dog"]
    assert set(map(int, shown(page, 1))) == set(dogs)
    page.get_by_label("Search").fill(f"munoz{dogs[0]}X")
    assert shown(page, FIRST_CELL + 1) == [names[dogs[0]]]

    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    printed = page.locator("#printed").text_content()
    assert printed.startswith(f"Only 1 of {len(rows)} rows")
    assert f"c49 {X['c49'][dogs[0]]:g}" in printed
    page.locator("#suggested").select_option(label="dog")
    assert page.locator("#nothing").is_visible()
    page.get_by_role("button", name="Clear the filters").click()
    assert len(shown(page, 1)) == len(rows)


def test_text_stays_text_and_fits_a_narrow_screen(page, path):
    label = MARKUP[:55]
    rows = pd.DataFrame({label: [MARKUP] * 300, "long": "w" * 500}).join(X)
    rows.index = [f"{label}{k}" for k in range(300)]
    audit = replace(made_audit([label, "w" * 500, "z"], X=rows), warnings=[MARKUP])
    audit.to_html(path, rows, title=f"{MARKUP}\udcff", notes=["w" * 500], next_command=MARKUP)
    start(page, path)
    assert page.title() == f"Label audit: {MARKUP}?"
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    for place in "#warnings li", "#command", "#cells td", "#list td p":
        assert page.locator(place).first.text_content() == MARKUP
    assert page.locator("#matrix tbody th").first.get_attribute("title") == label
    policy = page.locator("meta[http-equiv]").get_attribute("content")
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy
    for width in (1300, 800, 320):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("#view").evaluate("view => view.scrollWidth") <= width

    page.keyboard.press("Escape")
    page.locator(".tall").evaluate("frame => frame.scrollLeft = 2000")
    page.screenshot()  # waits for the layout
    boxes = [
        page.locator(f"#list tbody tr > :nth-child({k})").first.bounding_box() for k in (1, 2, 3)
    ]
    edges = [edge for box in boxes for edge in (box["x"], box["x"] + box["width"] - 1)]
    assert [0, *edges, 320] == sorted([0, *edges, 320])


def test_the_whole_trip_through_the_commands(page, path, monkeypatch):
    monkeypatch.chdir(path.parent)
    size = RNG.normal(size=200)
    true = np.where(size > 0, "big", "=small")
    given = np.where((size > 0) ^ (np.arange(200) % 6 == 0), "big", "=small")
    pd.DataFrame({"size": size, "label": given}).to_csv("t.csv", index=False)
    np.save("p.npy", np.eye(2)[1 * (size > 0)] * 0.7 + 0.15)
    audit = f"audit t.csv --target label --pred-probs p.npy --out r.csv --report {path.name}"
    assert main([*audit.split(), "--next", "8"]) == 0

    expected = given.astype(object)
    for _ in range(2):
        start(page, path)
        for _ in range(3):
            # The file's first row is its header.
            row = int(page.locator("#view-name").inner_text().removeprefix("Row ")) - 2
            page.keyboard.press("1" if given[row] == true[row] else "2")
            expected[row] = true[row]
    page.keyboard.press("3")
    expected[int(page.locator("#view-name").inner_text().removeprefix("Row ")) - 2] = "huge"
    for key in *"huge", "Enter", "Enter", "Escape":
        page.keyboard.press(key)
    file = download(page, path)

    assert main(f"correct t.csv --target label --reviewed {file.name} --out f.csv".split()) == 0
    assert pd.read_csv("f.csv")["label"].str.lstrip("'").tolist() == expected.tolist()
    assert (expected != given).sum() > 3
    assert main(shlex.split(page.locator("#command").inner_text())[1:]) == 0
    page.reload()
    assert "after 7 reviews" in page.locator("#estimates").inner_text()


def test_a_text_is_shown_whole_with_its_telling_words_marked(page, path):
    filler = RNG.choice(["one", "two", "crefunds", "four", "five", "six"], (300, 60))
    causes = np.tile(["Refund,", "退款"], 150)
    texts = pd.DataFrame(
        {"note": [f"{c} {' '.join(w)}" for c, w in zip(causes, filler, strict=True)]}
    )
    audit = made_audit(["a", "b"], X=texts)
    audit.to_html(path, texts)
    page.goto(path.as_uri())
    for row in audit.most_suspect().groupby("suggested").head(1).index:
        page.get_by_label("Go to row").fill(str(row))
        page.keyboard.press("Enter")
        assert page.locator("#texts .prose").text_content() == texts["note"][row]
        assert page.locator("#texts mark.suggested").all_text_contents() == [causes[row].strip(",")]
        page.keyboard.press("Escape")
