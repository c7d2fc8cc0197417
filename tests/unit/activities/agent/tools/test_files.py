"""Reading and editing files."""

import codecs
import contextlib

import pytest

from towpath.activities.agent.tools.edit_file import EditFile
from towpath.activities.agent.tools.read_file import ReadFile, read_file
from towpath.activities.agent.tools.write_file import WriteFile
from towpath.activities.connections.tool_result import ToolError
from towpath.activities.runtime.beneath import Beneath


def test_an_edit_never_overwrites_bytes_that_the_model_cannot_see(tmp_path):
    (path := tmp_path / "f").write_bytes("é\n".encode() + b"// \x81\nint a;\n")
    EditFile(path="f", old="// \ufffd\nint a;", new="// \ufffd\nint b;").write(
        Beneath(path.parent, path.name), {}
    )
    assert path.read_bytes().endswith(b"// \x81\nint b;\n")
    with pytest.raises(ToolError, match="overwrite"):
        EditFile(path="f", old="// \ufffd", new="# \ufffd").write(Beneath(path.parent, path.name), {})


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
    given = encoding if encoding == "cp1252" else None
    EditFile(path="f", old="café'\nsize = 1", new="café'\nsize = 'süß'", encoding=given).write(
        Beneath(path.parent, path.name), {}
    )
    assert path.read_bytes() == mark + "name = 'café'\nsize = 'süß'\n".encode(encoding)


@pytest.mark.parametrize(
    ("encoding", "text", "word"),
    [
        ("gbk", "# 配置\nname = 'x'\n", "新值"),
        ("cp1251", "# Настройки\nname = 'x'\n", "café"),
        ("cp1251", "# да\nname = 'x'\n", "нет"),
        ("cp1250", "# zażółć\nname = 'x'\n", "año"),
        ("shift_jis", "# 設定\nname = 'x'\n", "é"),
    ],
)
def test_a_word_is_never_written_in_a_guessed_encoding_that_is_not_the_files(tmp_path, encoding, text, word):
    (path := tmp_path / "f").write_bytes(text.encode(encoding))
    with pytest.raises(ToolError, match="Nothing was changed"):
        EditFile(path="f", old="'x'", new=f"'{word}'").write(Beneath(path.parent, path.name), {})
    with pytest.raises(ToolError, match="Nothing was changed"):
        WriteFile(path="f", content=word).write(Beneath(path.parent, path.name), {})
    assert "may be" in read_file(Beneath(path.parent, path.name), ReadFile(path="f")).text
    assert read_file(Beneath(path.parent, path.name), ReadFile(path="f", encoding=encoding)).text.startswith(
        f"1\t{text.split(chr(10))[0]}"
    )
    EditFile(path="f", old="name", new="title").write(Beneath(path.parent, path.name), {})
    with contextlib.suppress(ToolError):
        EditFile(path="f", old="x", new=word, encoding=encoding).write(Beneath(path.parent, path.name), {})
    fits = word.encode(encoding, "replace").decode(encoding) == word
    assert path.read_bytes() == text.replace("name", "title").replace("x", word if fits else "x").encode(
        encoding
    )


def test_a_long_line_can_be_read_whole_and_is_never_written_back_cut(tmp_path):
    line = "".join(f"{number:05} " for number in range(2000))
    (path := tmp_path / "f").write_text(f"{line}\nend\n")
    shown = (
        read_file(Beneath(path.parent, path.name), ReadFile(path="f")).text.split("\n")[0].removeprefix("1\t")
    )
    assert shown.endswith("offset 1 and column 4000]")
    for content in (shown, shown[:4000]):
        with pytest.raises(ToolError, match="cut short"):
            WriteFile(path="f", content=f"{content}\nchanged\n").write(Beneath(path.parent, path.name), {})
    with pytest.raises(ToolError, match="cut short"):
        EditFile(path="f", old="end", new=shown).write(Beneath(path.parent, path.name), {})
    assert (
        shown[:4000]
        + read_file(Beneath(path.parent, path.name), ReadFile(path="f", column=4000)).text.removeprefix("1\t")
        == line
    )
    WriteFile(path="f", content=f"{line}\nchanged\n").write(Beneath(path.parent, path.name), {})
    assert path.read_text().endswith("changed\n")


def test_a_masked_secret_is_never_written_over_the_real_one(tmp_path):
    (tmp_path / ".env").write_text("TOKEN=s3cr3t-value\n")
    with pytest.raises(ToolError, match="mask"):
        WriteFile(path=".env", content="TOKEN=[$TOKEN]\nMORE=1\n").write(
            Beneath(tmp_path, ".env"), {"TOKEN": "s3cr3t-value"}
        )


@pytest.mark.parametrize("encoding", ["base64", "auto", "utf-16"])
def test_a_wrong_encoding_is_an_error_for_the_model(tmp_path, encoding):
    (path := tmp_path / "f").write_text("ab é")
    with pytest.raises(ToolError):
        read_file(Beneath(path.parent, path.name), ReadFile(path="f", encoding=encoding))
    if encoding != "utf-16":
        with pytest.raises(ToolError, match="no encoding"):
            WriteFile(path="new", content="AAAA", encoding=encoding).write(Beneath(tmp_path, "new"), {})


def test_a_cut_line_is_refused_in_a_copy_and_after_an_edit(tmp_path):
    (path := tmp_path / "f").write_text("x" * 12_000)
    shown = read_file(Beneath(path.parent, path.name), ReadFile(path="f")).text.partition("\t")[2]
    for name, content in (("copy", shown), ("f", "edited" + shown[:4000])):
        with pytest.raises(ToolError, match="cut short"):
            WriteFile(path=name, content=content).write(Beneath(tmp_path, name), {})
