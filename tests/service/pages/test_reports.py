import csv
import re
from dataclasses import replace

import pytest
from support import planted_ratings, write_csv

from hushrec.data.catalogue import Catalogue, Ids
from hushrec.evaluation.reports import partnership as report_partner
from hushrec.evaluation.reports import sweeps

RATINGS = replace(
    planted_ratings(users=24, items=24, density=0.7),
    users=Ids(f"person{n}@example.org" for n in range(24)),
)
HOSTILE = "<script>document.title='run'</script> =1+1 $x_{ <img src=x> " + "Unbroken" * 8


@pytest.fixture
def opened(cli, page, tmp_path, monkeypatch):
    """Run a command with --report, and open the page. It may ask for nothing else."""
    monkeypatch.setattr(sweeps, "EPSILONS", (1,))
    monkeypatch.setattr(report_partner, "_EPSILONS", (1,))
    with (tmp_path / "titles.csv").open("w", newline="", encoding="utf-8") as titles:
        csv.writer(titles).writerows(
            [("item", "title"), *((i, HOSTILE) for i in RATINGS.catalogue)]
        )

    def run(*command):
        path, asked = tmp_path / "report.html", []
        cli(*command, "--titles", tmp_path / "titles.csv", "--report", path)
        page.on("request", lambda request: asked.append(request.url))
        page.goto(path.as_uri())
        assert [url for url in asked if not url.startswith("data:")] == [path.as_uri()]
        assert page.locator("script, img:not(.plot)").count() == 0
        assert page.evaluate("[...document.images].every(plot => plot.naturalWidth > 0)")
        assert "@example" not in page.content()
        return page

    return run


@pytest.fixture
def halves(tmp_path):
    return [
        write_csv(tmp_path / f"{n}.csv", RATINGS.over(Catalogue(RATINGS.catalogue.ids[n::2])))
        for n in (0, 1)
    ]


def test_a_training_report_shows_text_as_text_and_works_from_the_keyboard(opened, tmp_path):
    page = opened("evaluate", write_csv(tmp_path / "a&amp;b.csv", RATINGS), "--rounds", 2)
    assert "a&amp;b.csv" in page.inner_text("header")
    assert set(page.locator("#lists li").all_inner_texts()) == {HOSTILE}
    assert page.locator(".plot").count() == 3
    assert "same integers" in page.inner_text("#sweeps")
    protects = page.locator("#choice td:nth-child(2)").all_inner_texts()
    assert [re.search(r"(\d+) times", text)[1] for text in protects] == ["55", "82"]
    assert page.locator("#accuracy .badge").count() == 4
    assert not page.is_visible("#epsilon table")
    page.focus("#epsilon summary")
    page.keyboard.press("Enter")
    assert page.locator("#epsilon td:first-child").all_inner_texts() == ["1", "10"]


def test_a_report_on_tastes_claims_no_more_than_one_rating(opened, halves):
    page = opened("partner", "evaluate", *halves)
    assert "does not hide a customer's taste" in page.inner_text("#privacy")
    assert re.search("smallest ε|No ε", page.inner_text("#summary"))
    assert page.locator("#epsilon .plot, #shared .plot").count() == 2
    assert "There is no gain" in page.inner_text("#summary")
    assert "ε = 10: guessed right at most 82 times in 100" in page.inner_text("#epsilon")
    rows = len(halves[1].read_text().splitlines()) - 1
    assert f"24 customers and {rows} rows, of which" in page.inner_text("body")
    assert "Made-up person 1" in page.inner_text("#lists")
    assert set(page.locator("#lists li").all_inner_texts()) == {HOSTILE}


def test_a_report_on_a_scheme_without_noise_says_so(opened, halves):
    page = opened("partner", "evaluate", *halves, "--scheme", "nearest", "--key-bits", 2048)
    assert "adds no noise" in page.inner_text("#summary")
    assert "nearest neighbours at B" in page.inner_text("#privacy")
    assert "has rated something at A" in page.inner_text("#privacy")
    assert page.locator("#epsilon").count() == 0


def test_a_report_on_strangers_says_that_nobody_is_shared(opened, halves):
    halves[0].write_text(halves[0].read_text().replace("person", "other"))
    assert "No customer is shared" in opened("partner", "evaluate", *halves).inner_text("#summary")
