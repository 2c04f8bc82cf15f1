import os

import pytest

import selreport as sr
from selreport.record.files import write_atomically


def test_writes_utf8_with_unix_line_ends_and_the_usual_permissions(tmp_path):
    write_atomically(tmp_path / "a.txt", "µg\nü")
    (tmp_path / "plain.txt").write_text("")
    assert (tmp_path / "a.txt").read_bytes() == b"\xc2\xb5g\n\xc3\xbc"
    assert (tmp_path / "a.txt").stat().st_mode == (tmp_path / "plain.txt").stat().st_mode


def test_replacing_keeps_permissions_and_links(tmp_path):
    target, link = tmp_path / "a.txt", tmp_path / "link.txt"
    target.write_text("old")
    target.chmod(0o600)
    link.symlink_to(target)
    write_atomically(link, "new")
    assert link.is_symlink()
    assert target.read_text() == "new"
    assert target.stat().st_mode & 0o777 == 0o600


def test_a_full_disk_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (target := tmp_path / "a.txt").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*a\.txt"):
        write_atomically(target, "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("name", "cause"), [("absent/a.txt", "no folder"), ("", "is a folder")])
def test_unusable_paths(tmp_path, name, cause):
    with pytest.raises(sr.ArgumentError, match=cause):
        write_atomically(tmp_path / name, "text")
    assert not list(tmp_path.iterdir())
