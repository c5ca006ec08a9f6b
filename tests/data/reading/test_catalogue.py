import polars as pl
import pytest
from support import FIXTURES

from hushrec.data.reading import read_catalogue, read_ratings
from hushrec.data.reading.customers import read_customers
from hushrec.errors import InputError


def test_the_sample_with_unusual_names():
    catalogue = read_catalogue(FIXTURES / "exports" / "catalogue-all-text.csv")
    assert catalogue.titles == {"s1": "Harbour Lights", "s2": "Night Shift", "s3": "Paper Boats"}
    assert list(map(catalogue.tags_of, catalogue)) == [
        ("Comedies", "Dramas"),
        ("Dramas",),
        ("Comedies",),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "id,title,tags\nm1,Mug,cup|gift\nm2,Hat,\n",
        "m1::Mug::cup|gift\nm2::Hat::(no genres listed)\n",
        'Gadget ID;Headline;Categories\nm1;Mug;"gift, cup"\nm2;Hat;\n',
        "item_id:token\tmovie_title:token_seq\tclass:token_seq\nm1\tMug\tcup gift\nm2\tHat\t\n",
        "brand_id,Variant SKU,name,brand,category\n1,m1,Mug,cup,gift\n2,m2,Hat,,\n",
        "Kürzel,Bezeichnung,genres\nm1,Mug,\"['cup', 'gift']\"\nm2,Hat,[]\n",
        '[{"sku":"m1","name":"Mug","tags":["cup","gift"]},{"sku":"m2","name":"Hat","tags":[]}]',
        "album_id,id,name,genre\n7,m1,Mug,cup|gift\n7,m2,Hat,\n",
        "id,title,tag\nm1,Mug,cup\nm2,Hat,\nm1,Mug,gift\n",
    ],
)
def test_shapes_of_one_catalogue(text, saved):
    catalogue = read_catalogue(saved(text))
    assert (catalogue.ids, catalogue.titles) == (("m1", "m2"), {"m1": "Mug", "m2": "Hat"})
    assert list(map(catalogue.tags_of, catalogue)) == [("cup", "gift"), ()]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Artikelnummer\n{0}1\n{0}2\n", {}),
        ("Nummer,Bezeichnung\n{0}1,Mug\n{0}2,Hat\n", {}),
        ("col1,col2\n{0}1,Mug\n{0}2,Hat\n", {}),
        ("{0}1,Time\n{0}2,Hat\n", {}),
        ("Was,Kürzel 2\nMug,{0}1\nHat,{0}2\n", {"item_column": "Kürzel 2"}),
        ("2024,2025\n{0}1,Mug\n{0}2,Hat\n", {"header": True}),
    ],
)
def test_a_header_is_never_an_item(text, options, saved):
    assert read_catalogue(saved(text.format("m")), **options).ids == ("m1", "m2")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Kunde\na@x.org\nb@x.org\n", {}),
        ("Town,Contact Email\nOslo,a@x.org\nRome,b@x.org\n", {}),
        ("town,loyalty_id\nOslo,a@x.org\nRome,b@x.org\n", {}),
        ("Ort,Wer\nOslo,a@x.org\nRome,b@x.org\n", {"user_column": "Wer"}),
        ("1,a@x.org\n2,b@x.org\n", {"column": 2}),
    ],
)
def test_a_header_is_never_a_customer(text, options, saved):
    assert read_customers(saved(text), **options) == ["a@x.org", "b@x.org"]


def test_parquet_has_lists_dates_and_vectors(tmp_path):
    rows = {"id": [9, 2], "tags": [["b", "a"], None], "added": ["1970-01-02", None]}
    frame = pl.DataFrame(rows | {"text": [None, [0.5, 1.0]]})
    frame.with_columns(pl.col("added").str.to_date()).write_parquet(tmp_path / "items")
    catalogue = read_catalogue(tmp_path / "items")
    assert (catalogue.ids, catalogue.tags_of(9), catalogue.added[0]) == (
        ("9", "2"),
        ("a", "b"),
        86400,
    )
    assert catalogue.vectors.tolist() == [[0, 0], [0.5, 1]]
    with pytest.raises(InputError, match="row 1: this vector lacks the 2 values"):
        read_catalogue(pl.DataFrame(rows | {"vector": [[1.0], [0.5, 1.0]]}))


def test_items_of_one_name_are_told_apart_by_year(saved):
    catalogue = read_catalogue(saved("id,title,year\n1,Dune,1984\n2,Dune,2021\n3,Emma,1996\n"))
    assert list(catalogue.titles.values()) == ["Dune (1984)", "Dune (2021)", "Emma"]


def test_a_catalogue_adds_its_items_to_ratings_and_has_its_own_encoding(saved):
    rated = saved("Zoë,c\nZoë,a\n")
    items = saved("id,title,tags\nb,Été,x\na,A,y\n".encode("cp1252"), "items")
    with pytest.raises(InputError, match="--items-encoding"):
        read_ratings(rated, items=items)
    ratings = read_ratings(rated, items=items, items_encoding="cp1252")
    catalogue = ratings.catalogue
    assert (catalogue.ids, ratings.of("Zoë")) == (("a", "b", "c"), {"a": 1, "c": 1})
    assert (catalogue.title("b"), catalogue.tags_of("a")) == ("Été", ("y",))
    with pytest.raises(InputError, match="none of the rated items"):
        read_ratings(rated, items=saved("id\n1\n2\n", "other"))
