"""Files that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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
