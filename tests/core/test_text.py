"""Text reads back as it was written, also where it is short and looks like no language."""

import string

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from exporter.core.text import decode_text

ASCII = string.ascii_letters + string.digits + string.punctuation + " \n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@given(text=st.text(ASCII + "äöüéß€Ж机", max_size=40))
@example(text="V-h`q+}:Ek")
@example(text="ßkäQ€x!é")
def test_unicode(encoding, text):
    assert decode_text(f"a={text}".encode(encoding)) == f"a={text}"


@given(text=st.text(ASCII + "äöüé", min_size=1, max_size=40))
@example(text="Kühlraum")
@example(text="€ 21,5 °C")
def test_windows_1252(text):
    assert decode_text(text.encode("cp1252")) == text


@given(data=st.binary(max_size=8))
def test_any_bytes_are_some_text(data):
    assert len(decode_text(data)) <= len(data)
