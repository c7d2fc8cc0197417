"""Telling the kind of a stored file."""

import pytest

from tests.support.pictures import picture
from towpath.activities.steps.must_store import missing_kinds
from towpath.contracts.names import OUT_FOLDER

WAV = b"RIFF\xb4\x01\0\0WAVEfmt " + bytes(400)


@pytest.mark.parametrize(
    ("name", "content", "is_of", "is_not_of"),
    [
        ("a.wav", WAV, ["audio", ".wav"], ["image", "video"]),
        ("a.webp", picture(kind="WEBP"), ["image", ".webp"], ["audio", ".wav"]),
        ("a.jpeg", picture(kind="JPEG"), ["image/jpeg", ".jpeg"], ["image/png"]),
        ("a.obj", b"v 0 0 0\n", [".obj", "text"], ["image"]),
        ("a.sh", b"echo hello\n", [".sh"], ["image"]),
        ("a.svg", b'<?xml version="1.0"?><svg/>', ["image", ".svg"], ["audio"]),
        ("a.svg", b"Error: quota exceeded", [], ["image", ".svg"]),
        ("a.pdf", b"Error: quota exceeded", [], [".pdf", "application/pdf"]),
    ],
)
async def test_a_file_is_judged_by_its_content(tmp_path, name, content, is_of, is_not_of):
    (tmp_path / OUT_FOLDER).mkdir(parents=True)
    (tmp_path / OUT_FOLDER / name).write_bytes(content)
    assert await missing_kinds(tmp_path, is_of) == []
    assert len(await missing_kinds(tmp_path, is_not_of)) == len(is_not_of)
