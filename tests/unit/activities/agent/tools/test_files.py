"""Reading and editing files."""

import codecs

import pytest

from towpath.activities.agent.tools.declarations import EditFile, ToolError
from towpath.activities.agent.tools.files import edit_file


def test_an_edit_never_overwrites_bytes_that_the_model_cannot_see(tmp_path):
    (path := tmp_path / "f").write_bytes("é\n".encode() + b"// \x81\nint a;\n")
    edit_file(path, EditFile(path="f", old="// \ufffd\nint a;", new="// \ufffd\nint b;"))
    assert path.read_bytes().endswith(b"// \x81\nint b;\n")
    with pytest.raises(ToolError, match="overwrite"):
        edit_file(path, EditFile(path="f", old="// \ufffd", new="# \ufffd"))


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_BE, "utf-32-be"),
        (b"", "utf-16-le"),
        (b"", "cp1252"),
    ],
)
def test_an_edit_keeps_the_encoding_and_its_byte_order(tmp_path, mark, encoding):
    path = tmp_path / "f"
    path.write_bytes(mark + "name = 'café'\nsize = 1\n".encode(encoding))
    edit_file(path, EditFile(path="f", old="café'\nsize = 1", new="café'\nsize = 'süß'"))
    assert path.read_bytes() == mark + "name = 'café'\nsize = 'süß'\n".encode(encoding)
