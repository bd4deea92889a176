"""Which encodings are read without being named, and what the others are told."""

import pytest

from mlrun.core.errors import ConfigError, DataError

DETECTED = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("rows", [0, 1, 60_000])
@pytest.mark.parametrize("word", ["é", "Zürich", "€", "µm²", "£5", "°C", "AÇÃO É", "\u2014"])
def test_a_lone_accent_is_decoded_wherever_it_stands(read, encoding, rows, word):
    assert word in read(("a,b\nx,2\n" + "tree,1\n" * rows + f"{word},2\n").encode(encoding))["a"].levels


@pytest.mark.parametrize("encoding", DETECTED)
def test_text_full_of_accents_and_signs_is_decoded(read, encoding):
    table = read(("été\tprix\n" + "Ærø\t12 €\nção\t5 €\n" * 50).encode(encoding))
    assert table["été"].levels == ("Ærø", "ção")
    assert set(table["prix"].values) == {5, 12}


def test_utf8_is_not_garbled_however_unlike_prose_it_is(read):
    assert read("a\tb\n" + "$14K\t(€3)\n$10M\t€7,5\n$15M\t€5\n" * 10)["b"].values[:3].tolist() == [-3, 7.5, 5]


@pytest.mark.parametrize(
    ("encoding", "cities"),
    [("cp1251", ("Казань", "Москва")), ("cp1253", ("Αθήνα", "Πάτρα")), ("shift_jis", ("京都", "東京、日本"))],
)
def test_another_encoding_is_asked_for_and_not_garbled(read, encoding, cities):
    contents = ("city,n\n" + f"{cities[0]},1\n{cities[1]},2\n" * 5).encode(encoding)
    with pytest.raises(DataError, match=r"not text in UTF-8.*data\.encoding"):
        read(contents)
    assert read(contents, encoding=encoding)["city"].levels == cities


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("word", ["Oslo", "Zürich"])
def test_utf16_without_a_byte_order_mark_is_asked_for(read, encoding, word):
    contents = f"a,b\n{word},1\nBonn,2\n".encode(encoding)
    with pytest.raises(DataError, match=r"data\.encoding"):
        read(contents)
    assert read(contents, encoding=encoding)["a"].levels == ("Bonn", word)


def test_a_change_of_encoding_within_a_file_stops(read):
    contents = ("a,b\nZürich,1\n" + "tree,1\n" * 60_000).encode() + "Köln,2\n".encode("cp1252")
    with pytest.raises(DataError, match=r"cannot be decoded.*data\.encoding"):
        read(contents)


@pytest.mark.parametrize("encoding", ["utf-9", "base64"])
def test_an_unknown_encoding_is_a_config_error(read, encoding):
    with pytest.raises(ConfigError, match=f"no encoding '{encoding}'"):
        read("a,b\n1,2\n", encoding=encoding)
