import pytest
from support import FIXTURES

from hushrec.data.catalogue import Catalogue
from hushrec.data.reading import read_export, read_profile
from hushrec.data.scale import Scale
from hushrec.errors import InputError

EXPORTS = FIXTURES / "exports"
TITLES = {
    "1": "Dune (1984)",
    "2": "Dune (2021)",
    "3": "Emma (1996)",
    "4": "Harbour Lights, The (Hamnljus) (2000)",
    "5": "Amélie & Co.",
    "11": "Kim",
    "s1": "The Kettles - Steam",
    "s2": "Slow",
    "s3": "Slow",
    "tt0000002": "Night Shift",
}
CATALOGUE = Catalogue(TITLES, TITLES, tags={"s3": ["Glacier"]})
STARS, TEN = Scale(0.5, 5), Scale(1, 10)


@pytest.mark.parametrize(
    ("name", "scale", "plain", "matched"),
    [
        ("own-imdb.csv", TEN, {"tt0000001": 8, "tt0000002": 4}, {"4": 8, "tt0000002": 4}),
        (
            "own-letterboxd.csv",
            STARS,
            {"Dune (1984)": 2.5, "Dune (2021)": 4.5, "Emma": 3},
            {"1": 2.5, "2": 4.5, "3": 3},
        ),
        ("own-goodreads.csv", STARS, {"11": 4}, {"3": 4}),  # its 11 is not this catalogue's
        ("own-streaming.json", None, {"Steam": 2, "Slow": 1}, {"s1": 2, "s3": 1}),
    ],
)
def test_the_sample_exports(name, scale, plain, matched):
    assert read_profile(EXPORTS / name, scale=scale) == plain
    assert read_export(EXPORTS / name, CATALOGUE, scale=scale).ratings == matched
    assert read_export(EXPORTS / name, Catalogue(plain), scale=scale).ratings == plain


@pytest.mark.parametrize("name", ["msPlayed", "Hours", "play_count", "Quantity"])
def test_plays_are_not_taken_for_a_persons_stars(name, saved):
    export = saved(f"item,{name}\na,2\nb,5\n")
    with pytest.raises(InputError, match="holds plays, not ratings"):
        read_profile(export, scale=STARS)
    assert read_profile(export, scale=STARS, value_column=name) == {"a": 2, "b": 5}


@pytest.mark.parametrize("name", ["rated_on", "Watched At", "day"])
def test_a_spreadsheets_day_numbers_are_times_under_any_name_of_a_date(name, saved):
    export = read_export(saved(f"item,rating,{name}\na,2,45376\n"), None, scale=STARS)
    assert export.times == {"a": 1711324800}


def test_times_are_kept_and_misses_are_shown(saved):
    text = "Date,Name,Year,Rating\n1970-01-02,amelie and co,2001,5\n,Hamnljus,,4\n"
    text += "1970-01-03,Emma,2020,3\n1970-01-03,Dune,,2\n1970-01-03,Kim,1950,\n"
    export = read_export(saved(text), CATALOGUE, scale=STARS)
    assert (export.ratings, export.times) == ({"5": 5, "4": 4}, {"5": 86400})
    assert "Skipped 1 unrated row (line 6)." in export.notes
    assert export.matches == (
        "Matched 2 of 4 rows to the catalogue. No single match, so left out: 'Emma (2020)', 'Dune'."
    )


def test_two_films_are_not_merged_into_an_item_without_a_year():
    catalogue = Catalogue("de", {"d": "Dune", "e": "Emma"})
    assert read_export(EXPORTS / "own-letterboxd.csv", catalogue, scale=STARS).ratings == {"e": 3}


def test_an_id_that_the_catalogue_lacks_is_kept(saved):
    export = read_export(saved("item,rating\n1,4\nnew,2\n"), CATALOGUE, scale=STARS)
    assert export.ratings == {"1": 4, "new": 2}
    assert "kept in case they are added: 'new'" in export.matches


def test_without_a_catalogue_ids_are_kept_and_titles_with_years_must_wait():
    none = Catalogue([])
    assert read_export(EXPORTS / "own-goodreads.csv", none, scale=STARS).ratings == {"11": 4}
    with pytest.raises(InputError, match="sync first"):
        read_export(EXPORTS / "own-letterboxd.csv", none, scale=STARS)


def test_ratings_on_another_scale_are_converted():
    export = read_export(EXPORTS / "own-imdb.csv", None, scale=Scale(1, 4), file_scale=TEN)
    assert export.ratings == pytest.approx({"tt0000001": 10 / 3, "tt0000002": 2})


def test_ids_are_not_taken_for_titles_unless_none_is_an_id(saved):
    catalogue = Catalogue([1, 300, 301], {"1": "300", "301": "Emma"})
    assert read_export(saved("300,4\n301,2\n"), catalogue, scale=STARS).ratings == {
        "300": 4,
        "301": 2,
    }
    assert read_export(saved("emma,4\nKim,2\n"), catalogue, scale=STARS).ratings == {"301": 4}


def test_the_column_with_the_catalogues_ids_is_found(saved):
    path = saved('Book Id,Title,ISBN13,My Rating\n1,Up,="9780000000002",5\n')
    assert read_export(path, Catalogue(["9780000000002"]), scale=STARS).ratings == {
        "9780000000002": 5
    }
