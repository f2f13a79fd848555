from pathlib import Path

import pytest

from annospat.io.atomic import whole_files


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("failing", range(5))
def test_an_interrupted_move_puts_the_earlier_files_back(tmp_path, monkeypatch, failing):
    (tmp_path / "a").write_text("old a")
    (tmp_path / "c").write_text("old c")
    moves, replace = iter(range(100)), Path.replace

    def flaky(source, target):
        if next(moves) == failing:
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", flaky)
    with pytest.raises(KeyboardInterrupt), whole_files(tmp_path) as drafts:
        for name in "abc":
            (drafts / name).write_text("new")
    assert contents(tmp_path) == {"a": "old a", "c": "old c"}


def test_a_new_folder_stays_only_on_success(tmp_path):
    with pytest.raises(ZeroDivisionError), whole_files(tmp_path / "x" / "y") as drafts:
        (drafts / "a").write_text(str(1 / 0))
    assert not list(tmp_path.iterdir())
    with whole_files(tmp_path / "x" / "y") as drafts:
        (drafts / "a").write_text("new")
    assert contents(tmp_path / "x" / "y") == {"a": "new"}
