import errno
import os
import stat
import tempfile
from pathlib import Path

import pytest

from sortal.errors import SortalError
from sortal.tables import atomic
from sortal.tables.loading import load_rows
from sortal.tables.output.writing import write_table

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs owners and modes")


def test_the_owner_and_mode_are_kept(save):
    if os.geteuid():
        pytest.skip("only root may give a file away")
    path = Path(save("old"))
    os.chown(path, 1234, 5678)
    path.chmod(0o640)
    with atomic.atomic_path(path) as temporary:
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600
        temporary.write_text("new")
    status = path.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (1234, 5678, 0o640)


def test_the_folder_is_synced_last_and_may_refuse(save, monkeypatch):
    def fsync(descriptor):
        synced.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), path.read_text()))
        if synced[-1][0]:
            raise OSError(errno.EINVAL, "Invalid argument")

    path, synced = Path(save("old")), []
    monkeypatch.setattr(os, "fsync", fsync)
    with atomic.atomic_path(path) as temporary:
        temporary.write_text("new")
    assert synced == [(False, "old"), (True, "new")]


def test_unfinished_files_can_be_removed_without_unwinding(tmp_path):
    with atomic.scratch_path(tmp_path) as file, atomic.scratch_path(tmp_path) as folder:
        folder.mkdir()
        for path in file, folder / "part":
            path.write_text("a text")
        atomic.remove_scratch()
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("file", "message"), [(None, "Set TMPDIR"), ("{}/a", "Set TMPDIR"), ("/a", "Cannot write /a")]
)
def test_a_full_folder_is_named(file, message):
    with pytest.raises(SortalError, match=message), atomic.explaining_full_temporary_folder():
        raise OSError(errno.ENOSPC, "No space", file and file.format(tempfile.gettempdir()))


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize("to_fill_in", [True, False])
def test_a_sheet_is_replaced_until_it_is_edited(tmp_path, name, to_fill_in):
    sheet, edited = tmp_path / name, tmp_path / f"edited-{name}"
    for label in "ab":
        write_table({"label": [label]}, sheet, to_fill_in=True)
        os.utime(sheet, (0, 0))
    write_table({"label": ["c"]}, edited)
    edited.replace(sheet)
    os.utime(sheet, (0, 0))
    with pytest.raises(SortalError, match="was edited"):
        write_table({"label": ["d"]}, sheet, to_fill_in=to_fill_in)
    assert load_rows(sheet)["label"].to_list() == ["c"]
    sheet.unlink()
    for label in "ef":
        write_table({"label": [label]}, sheet, to_fill_in=to_fill_in)


def test_a_sheet_spares_a_file_of_unknown_origin_unless_it_is_empty(save):
    with pytest.raises(SortalError, match="already exists"):
        write_table({"label": ["a"]}, save("label\nb\n"), to_fill_in=True)
    write_table({"label": ["a"]}, save(""), to_fill_in=True)
