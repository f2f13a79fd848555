"""Files that appear whole or not at all."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside `path`, and move it there if the block ends without an error."""
    target = Path(path)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {str(target.parent)!r} does not exist. Create it first.")
    with tempfile.TemporaryDirectory(prefix=".annospat-", dir=target.parent) as scratch:
        draft = Path(scratch) / target.name
        yield draft
        draft.replace(target)


@contextmanager
def whole_files(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder, and move all its files into `folder` if the block ends without an error.

    If a move fails or is interrupted, the files that were there before are put back. `folder` is created
    if need be, and removed again after an error.
    """
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".annospat-", dir=folder) as scratch:
            drafts, earlier = Path(scratch) / "new", Path(scratch) / "old"
            drafts.mkdir()
            earlier.mkdir()
            yield drafts
            _swap_in(drafts, folder, earlier)
    except BaseException:
        for path in created:
            with suppress(OSError):
                path.rmdir()
        raise


def _swap_in(drafts: Path, folder: Path, earlier: Path) -> None:
    names = sorted(path.name for path in drafts.iterdir())
    if in_the_way := [name for name in names if (folder / name).is_dir()]:
        raise IsADirectoryError(f"{str(folder / in_the_way[0])!r} is a folder. Move it away.")
    try:
        for name in names:
            if os.path.lexists(folder / name):
                (folder / name).replace(earlier / name)
            (drafts / name).replace(folder / name)
    except BaseException:
        for name in names:
            if os.path.lexists(earlier / name):
                (earlier / name).replace(folder / name)
            elif not (drafts / name).exists():
                (folder / name).unlink()
        raise


def check_room(folder: Path, size: int) -> None:
    """Raise the `OSError` now that writing `size` bytes to one file in `folder` would end in.

    HDF5 can crash the process when a write fails, which would leave its drafts behind.
    """
    with tempfile.TemporaryFile(dir=folder) as probe:
        probe.truncate(size)
    usage = shutil.disk_usage(folder)
    if usage.total and usage.free < size:  # some network file systems report no sizes at all
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
