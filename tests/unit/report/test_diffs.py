import subprocess

from towpath.report.diffs import by_file
from towpath.testing import make_repo

NAMES = ["plain.py", "with space.txt", "b/b/é.md", 'quo"te\ttab', "a b/c b/d"]


def diff_of(folder, before, after):
    repo = make_repo(folder, before)
    for name in before.keys() - after.keys():
        (repo / name).unlink()
    make_repo(folder, after)
    return subprocess.check_output(["git", "diff", "--binary", "-M", "HEAD~"], cwd=repo).decode(
        errors="surrogateescape"
    )


def test_every_name_and_kind_of_change_is_read_as_git_wrote_it(tmp_path):
    moved = "".join(f"{number}\n" for number in range(50))
    before = dict.fromkeys(NAMES, "one\n-- two\n") | {"old": moved, "gone": "x\n"}
    after = dict.fromkeys(NAMES, "one\n++ <b>\r\x0c\nlast") | {"new é": moved, "picture": b"\0\xff"}
    files = {file.path: file for file in by_file(diff_of(tmp_path, before, after))}
    notes = {"new é": "rename from old", "gone": "deleted file", "picture": "new file, binary, 2 Bytes"}
    assert {path: file.note for path, file in files.items()} == dict.fromkeys(NAMES, "") | notes
    for name in NAMES:
        rows = files[name].rows()
        assert (files[name].added, files[name].removed) == (2, 1)
        assert [(row.mark, row.old, row.new) for row in rows[1:5]] == [
            (" ", 1, 1),
            ("-", 2, None),
            ("+", None, 2),
            ("+", None, 3),
        ]
        assert "<b>" not in rows[3].html and rows[3].html.striptags() == r"++ <b>\r\x0c"


def test_a_diff_that_is_cut_anywhere_loses_no_whole_file(tmp_path):
    diff = diff_of(tmp_path, {"a.py": "1\n2\n", "b.py": "1\n2\n"}, {"a.py": "1\n3\n", "b.py": "4\n2\n"})
    whole = by_file(diff)[0].rows()
    for end in range(diff.index("diff --git a/b.py") + 11, len(diff)):
        assert [file.rows() for file in by_file(diff[:end])][0] == whole  # noqa: RUF015


def test_a_change_of_line_endings_is_noted_and_a_name_that_is_no_utf_8_can_be_linked(tmp_path):
    before = {"a.txt": "a\nb\n", "b.txt": "a\r\n"}
    diff = diff_of(tmp_path, before, {"a.txt": "a\r\nb\r\n", "b.txt": "b\r\n"})
    assert [file.note for file in by_file(diff)] == ["line endings differ", ""]
    assert by_file(diff.replace("a.txt", "n\udce9.txt"))[0].path == "n\ufffd.txt"
