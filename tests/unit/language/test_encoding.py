"""Finding a file's encoding."""

from hypothesis import given
from hypothesis import strategies as st

from towpath.language.encoding import encoding_of


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
def test_utf_8_is_never_taken_for_anything_else(text):
    assert encoding_of(text.encode()) == "utf-8"


def test_the_whole_file_counts():
    assert encoding_of(b"a" * 300_000 + "é".encode()) == "utf-8"
    assert encoding_of(b"a " * 150_000 + "café\n".encode("cp1252")) == "cp1252"
