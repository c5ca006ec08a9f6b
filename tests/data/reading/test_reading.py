import csv
import gzip
import io
import subprocess
import sys
import zipfile
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from support import FIXTURES

from hushrec.data.reading import contents, read_catalogue, read_profile, read_ratings, read_split
from hushrec.data.scale import Scale
from hushrec.errors import InputError

CLEAN = FIXTURES / "inputs" / "clean.csv"
SMALL = {"1": {"a": 4.5, "b": 2}, "2": {"a": 3, "c": 1}}
ROWS = "1,a,4.5\n1,b,2\n2,a,3\n2,c,1\n"
HEAD = "user,item,rating\n"


def by_user(ratings):
    return {user: ratings.of(user) for user in ratings.users}


def assert_like_clean(ratings):
    clean = read_ratings(CLEAN)
    assert ratings.users.ids == clean.users.ids == ("7", "007", "Zoë")
    assert ratings.catalogue.ids == clean.catalogue.ids
    assert by_user(ratings) == by_user(clean)
    assert (len(ratings), ratings.mean, ratings.scale) == (6, 3.25, Scale(1, 5, 0.5))
    assert ratings.of(7) == {"Café del Mar": 3, "Hey, Jude": 5}


@pytest.mark.parametrize("path", sorted(CLEAN.parent.iterdir()), ids=lambda path: path.name)
def test_every_fixture_reads_alike_also_gzipped(path, saved):
    assert_like_clean(read_ratings(path))
    assert_like_clean(read_ratings(saved(gzip.compress(path.read_bytes()))))


def test_frames_and_parquet_read_alike(tmp_path):
    frame = pl.read_csv(CLEAN, schema_overrides={"user": pl.String})
    frame.write_parquet(tmp_path / "data")
    pandas = pd.DataFrame(frame.to_dict(as_series=False))
    for source in (
        frame.reverse(),
        frame.lazy(),
        frame.cast({"user": pl.Categorical, "rating": pl.Float32}),
        tmp_path / "data",
        pandas,
        pandas.astype({"item": "category", "rating": "Float64"}),
        pandas.set_index(["user", "item"]),
        pandas.set_axis(range(3), axis=1),
    ):
        assert_like_clean(read_ratings(source))


def test_numeric_ids_in_frames_become_text():
    frame = pd.DataFrame({"user": [7.0, 10.0, 7.0], "item": [1, "x", 2.0], "rating": [1, 2, 3]})
    assert by_user(read_ratings(frame)) == {"7": {"1": 1, "2": 3}, "10": {"x": 2}}
    for bad in (7.5, np.nan, 2.0**60):
        with pytest.raises(InputError, match="row 2: the user"):
            read_ratings(frame.assign(user=[7, bad, 8]))


def test_spellings_of_one_number_are_different_ids(saved):
    ratings = read_ratings(saved("7,1,1\n007,1,2\n+7,1,3\n0,2,4\n"))
    assert by_user(ratings) == {"0": {"2": 4}, "7": {"1": 1}, "007": {"1": 2}, "+7": {"1": 3}}


def test_a_32_bit_rating_stays_on_its_scale():
    frame = pl.DataFrame({"user": 1, "item": 1, "rating": pl.Series([4.3], dtype=pl.Float32)})
    assert read_ratings(frame, scale=(1, 4.3)).of(1) == {"1": 4.3}


def test_reading_imports_neither_pandas_nor_scipy():
    code = (
        "import sys; from hushrec.data.reading import read_ratings; read_ratings(sys.argv[1]); "
        "assert not {'pandas', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, CLEAN], check=True)


def test_a_sparse_matrix_keeps_its_shape_and_zero_is_a_rating_only_on_a_given_scale():
    matrix = sparse.csr_array(([5, 0, 2], ([0, 0, 2], [1, 2, 1])), shape=(3, 12))
    ratings = read_ratings(matrix)
    assert by_user(ratings) == {"0": {"1": 5}, "1": {}, "2": {"1": 2}}
    assert ratings.catalogue.ids == tuple(map(str, range(12)))
    assert read_ratings(matrix, scale=(0, 5)).of(0) == {"1": 5, "2": 0}


SPELLINGS = {
    "sep line": "sep=;\r\nuser;item;rating\r\n" + ROWS.replace(",", ";").replace(".", ","),
    "old Mac": (HEAD + ROWS).replace("\n", "\r"),
    "comments": '# made "today\n' + HEAD + ROWS.replace("2,a", "# more, and more, rows, here\n2,a"),
    "commented header": "# item user rating\na 1 4.5\nb 1 2\na 2 3\nc 2 1\n",
    "aligned": "  1   a  4.5\n  1   b    2 \n  2   a    3\n  2   c    1",
    "padded": 'user , item , rating\n1, "a" , 4.5\n1, b, 2\n2, a, 3\n2, c, 1\n',
    "pandas index": ",user,item,rating\n0,1,a,4.5\n1,1,b,2\n2,2,a,3\n3,2,c,1\n",
    "pandas without names": ",0,1,2\n0,1,a,4.5\n1,1,b,2\n2,2,a,3\n3,2,c,1\n",
    "index without header": "0,1,a,4.5\n1,1,b,2\n2,2,a,3\n3,2,c,1\n",
    "float ids": HEAD + ROWS.replace("1,", "1.0,").replace("2,", "2.0,"),
    "R": '"user" "item" "rating"\n"1" 1 "a" 4.5\n"2" 1 "b" 2\n"3" 2 "a" 3\n"4" 2 "c" 1\n',
    "unknown names": "Kunde,Artikel,Bewertung\n" + ROWS,
    "metadata": "Export of ratings\nDate,2024-01-01\n\n" + HEAD + ROWS,
    "totals": HEAD + ROWS + "\nTotal,,10.5\nAverage,,2.6\n",
    "counted totals": HEAD + ROWS + "Total,4,10.5\n",
    "joined files": "\ufeff" + HEAD + ROWS.replace("2,a", "\ufeff" + HEAD + "2,a"),
    "trailing separators": (HEAD + ROWS).replace("\n", ",,\n"),
    "margin": "".join(f",{line}\n" for line in (HEAD + ROWS).splitlines()),
    "psql": "user|item|rating\n----+----+------\n" + ROWS.replace(",", "|") + "(4 rows)\n",
    "fence": "```csv\n" + HEAD + ROWS + "```\n",
    "formula ids": HEAD + ROWS.replace("a,", '="a",'),
    "reviews": 'user,item,rating,text\n1,a,4.5,"x\n1,z,5\n"\n1,b,2,12" mix\n2,a,3\n2,c,1,\n',
    "quoted comma": HEAD + ROWS.replace("4.5", '"4,5"'),
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings_of_one_table(text, saved):
    assert by_user(read_ratings(saved(text))) == SMALL


@given(
    st.dictionaries(
        st.tuples(*[st.text('ab7 ,;|"é\t', max_size=5).map("x{}y".format)] * 2),
        st.sampled_from([-1, 0, 0.5, 3]),
        min_size=1,
    ),
    st.sampled_from(",;\t|"),
)
def test_whatever_a_csv_writer_saves_is_read_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("written") / "data"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerows([("user", "item", "rating"), *((*k, v) for k, v in rows.items())])
    read = by_user(read_ratings(path, scale=(-1, 3)))
    assert {(user, item): v for user in read for item, v in read[user].items()} == rows


def test_stray_quotes_and_split_accents_keep_ids_whole(saved):
    text = 'u\t12" mix\t1\nu\t"Odd" one\t2\nu\tCafe\u0301\t3\nu\tCafé\t4\n'
    assert read_ratings(saved(text)).of("u") == {'12" mix': 1, '"Odd" one': 2, "Café": 4}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        (HEAD, "no rows"),
        (HEAD + "1,a,4\n\n1,b,good\n", "line 4: the value 'good' is not a number"),
        (HEAD + '1,"a\nb",4\n1,b,\n', "line 4: the value .* is missing"),
        (HEAD + "1,a,4\n,b,3\n", "line 3: the user .* is missing"),
        (HEAD + ROWS + "3", "line 6: .* missing"),
        (HEAD + "1,a,4\n1,b,4,5\n", "line 3: this row has more than the 3 columns"),
        (HEAD + "1,a,4,5\n2,b,3,5\n3,a,1,0\n4,c,2,5\n", "line 2: this row has more"),
        (HEAD + ROWS + "1.23457E+15,a,4\n", "line 6: .* rounded by a spreadsheet"),
        (HEAD + ROWS + "3,a,1\nNA,a,4\n", "line 7: .* missing id"),
        (HEAD + ROWS * 10 + "1,d,9051\n", "line 42: the value '9051' lies far outside"),
        ("1\t\t4\n2\t\t5\n", "line 1: the item"),
        ("user,Dune,Up,Heat\nana,1,2,3\nbo,4,5,1\n", r"--item-column \(item_column=\)"),
        ("ann,dune,\nbo,up,3\ncy,up,4\n", "line 1: the value"),
        ("2020-01-01,1,2,4\n2020-01-02,1,3,5\n", "times in column 1 show"),
        ("u,a,4,5\nv,a,3,0\n", "If 4,5 is one number"),
        ("user,item,age,price\n1,a,30,4\n", "--value-column"),
        ("user,item,rating,rating\n1,a,3,4\n", "share a name"),
        ('user,item,x\n1,a,"1,234"\n1,b,3\n', "line 2: .* thousands separator"),
        ("user,item,plays\n1,a,-1\n", "line 2: .* not a play count"),
        ("user,item,plays\n1,a,0\n", "every count is 0"),
        ('{"user":1,"item":2}\n\n{"user":1,\n', "line 3: not one whole JSON object"),
        ('{"user":1,"item":2}\n\n{"user":1}\n', "line 3: the item"),
        ('{"user":1,"item":2}\n{"user":' + "[" * 10**5 + "]" * 10**5 + "}", "line 2"),
        ('[{"user":1,"item":2},', "not whole JSON"),
        ("user,item\nZoë,a\n".encode("cp1252"), "line 2: .*--encoding"),
        ((HEAD + ROWS).encode("utf-16-le"), "--encoding"),
        (gzip.compress(ROWS.encode())[:-9], "cut-off gzip"),
        (b"PAR1\x15 and no more", "damaged"),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_refusals_name_the_cause(text, message, saved):
    with pytest.raises(InputError, match=message):
        read_ratings(saved(text))


def test_a_workbook_or_a_wrong_path_is_named(saved, tmp_path):
    workbook = io.BytesIO()
    with zipfile.ZipFile(workbook, "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    with pytest.raises(InputError, match="save the sheet as CSV"):
        read_ratings(saved(workbook.getvalue()))
    with pytest.raises(InputError, match="cannot read"):
        read_ratings(tmp_path / "absent")


def test_size_limits(saved, monkeypatch):
    with pytest.raises(InputError, match="100 times its size"):
        read_ratings(saved(gzip.compress(b"1,a,4\n" * (1 << 20)) * 6))
    with pytest.raises(InputError, match="lack its 902 columns"):
        read_ratings(saved("user,item" + ",x" * 900 + "\n" + "1,a\n" * 20_000))
    monkeypatch.setattr(contents, "MOST_BYTES", 10)
    with pytest.raises(InputError, match="holds more than"):
        read_ratings(saved(ROWS))


@pytest.mark.parametrize("value", ["9051", "nan", "inf"])
def test_values_off_the_scale_are_refused(value, saved):
    with pytest.raises(InputError, match=f"line 2: the value '{value}' is not on the scale 1 to 5"):
        read_ratings(saved(f"u1,3,2\nu1,4,{value}\n"), scale=(1, 5))


@pytest.mark.parametrize(
    ("name", "cells", "numbers", "scale"),
    [
        ("rating", "-2;0;2", [-2, 0, 2], Scale(-2, 2, 1)),
        ("rating", "0;55;100", [0, 55, 100], Scale(0, 100, 1)),
        ("rating", "1.125;2;3.333", [1.125, 2, 3.333], Scale(1.125, 3.333)),
        ("rating", "2;30;101", [2, 30, 101], None),
        ("rating", "1;1;1", [1, 1, 1], None),
        ("rating", "925;1,278;3", [925, 1278, 3], None),
        ("Play Count", "2;30;100", [2, 30, 100], None),
        ("plays", "2;0;1.234", [2, 1234], None),
        ("plays", "1 234;1'000;12,34,567", [1234, 1000, 1234567], None),
    ],
)
def test_kind_scale_and_numbers(name, cells, numbers, scale, saved):
    rows = "".join(f"u\t{at}\t{cell}\n" for at, cell in enumerate(cells.split(";")))
    ratings = read_ratings(saved(f"user\titem\t{name}\n{rows}"))
    assert (ratings.profiles.values.tolist(), ratings.scale) == (numbers, scale)
    assert any(note.startswith(f"Read as {ratings.kind}, because") for note in ratings.notes)


def test_options_override_the_reading(saved):
    path = saved("when;what;n;who\nx;a;200;ü\nx;b;3;ü\n".encode("cp1252"))
    named = {"user_column": "WHO", "item_column": 2, "value_column": "3", "encoding": "cp1252"}
    assert read_ratings(path, **named).kind == "plays"
    ratings = read_ratings(path, kind="ratings", **named)
    assert (by_user(ratings), ratings.scale) == ({"ü": {"a": 200, "b": 3}}, Scale(3, 200, 1))
    with pytest.raises(InputError, match=r"no column 'size' for --value-column"):
        read_ratings(path, **named | {"value_column": "size"})
    with pytest.raises(InputError, match="shows no scale"):
        read_ratings(saved("u,a,3\n"), kind="ratings")


@pytest.mark.parametrize("text", ["u,a\nu,a\nv,b\n", "u,a,1700000000\nu,a,1700000001\nv,b,1.7e9\n"])
def test_rows_without_values_are_plays_that_add_up(text, saved):
    ratings = read_ratings(saved(text))
    assert (by_user(ratings), ratings.kind) == ({"u": {"a": 2}, "v": {"b": 1}}, "plays")


def test_the_last_of_two_ratings_wins_with_a_note(saved):
    ratings = read_ratings(saved("u1,a,2\nu1,a,5\nu2,a,4\n"))
    assert ratings.profiles.values.tolist() == [5, 4]
    assert "Merged 1 row repeating a user and item: the last wins." in ratings.notes


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("1000", "999"),
        ("1700000001", "1700000000000"),
        ("2024-01-02T09:00:00Z", "2024-01-02T10:00:00+02:00"),
        ("01/02/2024", "25/01/2024"),
        ("2/1/24", "1/25/24"),
        ("02/02/2025", "03/04/2024"),
        ("Jan 2, 2024 1:00 PM", "2 January 2024 12:30 am"),
        ("2024/10/01", "1700000000"),
    ],
)
def test_the_latest_by_time_wins(later, earlier, saved):
    text = f"user;item;rating;time\nu;a;5;{later}\nu;a;2;{earlier}\nv;a;1;never\n"
    assert read_ratings(saved(text)).of("u") == {"a": 5}


@pytest.mark.parametrize("header", ["", "user item rating date time\n"])
def test_a_time_of_day_may_have_its_own_column(header, saved):
    path = saved(header + "u a 5 2024-01-01 10:00\nu a 2 2024-01-01 9:00\n")
    assert read_ratings(path).of("u") == {"a": 5}


def test_times_are_questioned_only_when_they_decide(saved):
    text = "user,item,rating,date\nu,a,5,01/02/2024\nu,a,2,02/01/2024\n"
    with pytest.raises(InputError, match=r"line 2: .* the day or the month"):
        read_ratings(saved(text))
    assert read_ratings(saved(text + "v,a,1,01/31/2024\n")).of("u") == {"a": 2}
    with pytest.raises(InputError, match=r"line 4: the time 'soon' .* cannot be read"):
        read_ratings(saved(text + "u,a,1,soon\n"))
    days = [datetime(2024, 2, 1), datetime(2024, 1, 2)]
    frame = pd.DataFrame({"user": 1, "item": 1, "rating": [5, 2], "time": days})
    assert read_ratings(frame).of(1) == {"1": 5}


def test_a_split_shares_catalogue_and_reading(saved):
    train, test = read_split(saved("u,b,500\nu,c,1\n"), saved("v,a,2\nv,b,3\n", "test"))
    assert train.catalogue is test.catalogue
    assert (train.catalogue.ids, train.kind, test.kind) == (("a", "b", "c"), "plays", "plays")
    assert (by_user(train), by_user(test)) == ({"u": {"b": 500, "c": 1}}, {"v": {"a": 2, "b": 3}})
    train, test = read_split(saved("u,b,1\nu,c,4\n"), saved("v,a,5\n", "test"))
    assert train.scale == test.scale == Scale(1, 5, 1)


@pytest.mark.parametrize(
    "text",
    [
        'movieId,title,genres\n1,"Up, Up",A|B\n2,Été,A|C\n3,1984,B|C\n',
        "1|Up, Up|01-Jan-1995||0\n2|Été|01-Jan-1995||1\n3|1984|||0\n",
        "1::Up, Up::A|B\n2::Été::A|C\n3::1984::B|C\n",
        "url\tname\tid\nx\tUp, Up\t1\ny\tÉté\t2\nz\t1984\t3\n",
    ],
)
def test_tables_of_titles(text, saved):
    titles = saved(text.encode("latin-1"), "titles")
    catalogue = read_catalogue(titles, encoding="latin-1")
    assert catalogue.titles == {"1": "Up, Up", "2": "Été", "3": "1984"}
    ratings = read_ratings(saved("u,2\nu,9\n"), titles=titles, encoding="latin-1")
    assert (ratings.catalogue.ids, ratings.catalogue.titles) == (("2", "9"), {"2": "Été"})
    assert ratings.notes[-1] == "Found titles for 1 of 2 items."


@pytest.mark.parametrize("header", ["", "item_id\n", "Our stock\n\nID\n"])
@pytest.mark.parametrize("awkward", ["Hey, Jude", '"Hey, Jude"'])
def test_a_list_of_ids_keeps_its_order(header, awkward, saved):
    catalogue = read_catalogue(saved(f"{header}Let Go\n{awkward}\n\n007\n#1 Hits\nLet Go\n"))
    assert catalogue.ids == ("Let Go", "Hey, Jude", "007", "#1 Hits")


def test_an_item_has_one_title(saved):
    with pytest.raises(InputError, match="line 2: the item '1' has a second title"):
        read_catalogue(saved("1,Up\n1,Down\n"))


@pytest.mark.parametrize(
    ("text", "user"),
    [
        ("a,4.5\nb,2\n", None),
        ("a,4.5,2024-02-01\nb,2,2024-01-01\na,1,2023-01-01\n", None),
        ("Date,Name,Year,Rating\n2024-01-01,a,1999,4.5\n2024-01-01,b,2001,2\n", "me"),
        ("7,a,4.5\n7,b,2\n", None),
        (ROWS, 1),
        (HEAD + ROWS, "1"),
    ],
)
def test_a_profile_of_ratings(text, user, saved):
    assert read_profile(saved(text), scale=Scale(1, 5), user=user) == {"a": 4.5, "b": 2}


@pytest.mark.parametrize(
    ("text", "user"),
    [
        ("1\n2\n1\n", None),
        ("1,2\n2,1\n3,0\n", None),
        ("1,1700000000\n2,1700000001\n1,1700000002\n", None),
        ("track,plays\n1,1\n1,1\n2,1\n", None),
        ("7,1\n7,1\n7,2\n8,2\n", 7),
    ],
)
def test_a_profile_of_plays(text, user, saved):
    assert read_profile(saved(text), scale=None, user=user) == {"1": 2, "2": 1}


@pytest.mark.parametrize(
    ("text", "scale", "user", "message"),
    [
        (ROWS, Scale(1, 5), None, "2 users; pick one with --user"),
        (ROWS, Scale(1, 5), "3", "no user '3'"),
        ("a,4\nb,9\n", Scale(1, 5), None, "line 2: .* not on the scale"),
        ("a\nb\n", Scale(1, 5), None, "--value-column"),
        ("7,1\n7,2\n8,2\n", None, None, "user and item, or item and plays"),
    ],
)
def test_unusable_profiles(text, scale, user, message, saved):
    with pytest.raises(InputError, match=message):
        read_profile(saved(text), scale=scale, user=user)


def test_a_folder_of_partitions_reads_as_one_table(saved, tmp_path):
    saved(HEAD + "1,a,1\n1,b,2\n", "2.part")
    saved(HEAD + "1,a,4.5\n2,a,3\n2,c,1\n", "10.part")
    saved("", "11.part")
    saved("", "_SUCCESS")
    assert by_user(read_ratings(tmp_path)) == SMALL
    with pytest.raises(InputError, match=r"line 2 of 10\.part: the value '4\.5'"):
        read_ratings(tmp_path, scale=(1, 3))
    saved("user,item,plays\n3,a,1\n", "12.part")
    with pytest.raises(InputError, match=r"12\.part: its columns differ"):
        read_ratings(tmp_path)
    saved("Our export", "README.txt")
    with pytest.raises(InputError, match="not one of partitions"):
        read_ratings(tmp_path)


def test_parquet_partitions_read_like_one_file(tmp_path):
    rows = pl.read_csv((HEAD + ROWS).encode())
    for number, part in enumerate([rows[:3], rows[:0], rows[3:]]):
        part.write_parquet(tmp_path / f"part.{number}.parquet")
    assert by_user(read_ratings(tmp_path)) == SMALL


@pytest.mark.parametrize("name", ["price", "Release Year", "order_id"])
def test_a_number_that_is_no_rating_is_not_taken_for_one(saved, name):
    path = saved(f"user,item,{name}\n{ROWS}")
    with pytest.raises(InputError, match="cannot tell which column holds the value"):
        read_ratings(path)
    assert read_ratings(path, kind="plays").of("1") == {"a": 1, "b": 1}
    assert by_user(read_ratings(path, value_column=name)) == SMALL


def test_test_rows_that_are_also_training_rows_are_noted(saved):
    train = saved(HEAD + ROWS)
    repeated, apart = (saved(f"{HEAD}3,a,1\n2,{item},4\n", f"{item}.csv") for item in "cb")
    assert "1 of the 2 test rows" in read_split(train, repeated)[0].notes[-1]
    assert "test rows" not in read_split(train, apart)[0].notes[-1]
