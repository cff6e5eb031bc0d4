"""One rank's files in a recording. Ranks share no file, so they need no shared file system."""

import contextlib
import gzip
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from shardwise._output import whole_file
from shardwise.launch.options import RunOptions
from shardwise.launch.placement import Place

_OUR_FILE = re.compile(r"rank(\d+)\.(record\.json|trace\.json\.gz|nccl\.log)")


class RankFiles:
    def __init__(
        self, folder: Path, place: Place, options: RunOptions, warn: Callable[[str], None]
    ) -> None:
        self.folder = folder
        self.record = folder / f"rank{place.rank}.record.json"
        self.trace = folder / f"rank{place.rank}.trace.json.gz"
        self.nccl_log = folder / f"rank{place.rank}.nccl.log"
        self._warn = warn
        self._saving: threading.Thread | None = None
        folder.mkdir(parents=True, exist_ok=True)
        for path in list(folder.iterdir()):
            if match := _OUR_FILE.fullmatch(path.name):
                rank = int(match[1])
                if rank == place.rank or rank >= place.world_size or not options.records(rank):
                    self._set_aside(path)

    def _set_aside(self, path: Path) -> None:
        """Keep an earlier run's file, where `diagnose` does not mix it with this run's."""
        with contextlib.suppress(FileNotFoundError):  # Another rank was quicker.
            written = time.strftime("%Y%m%d-%H%M%S", time.gmtime(path.stat().st_mtime))
            (self.folder / ".earlier").mkdir(exist_ok=True)
            path.rename(self.folder / ".earlier" / f"{written}.{path.name}")

    def save_trace(self, export: Callable[[Path], None]) -> None:
        """Export now, and compress while the training goes on."""
        scratch = Path(tempfile.mkdtemp(prefix=".trace", dir=self.folder))
        try:
            export(scratch / "trace.json")
            _check_whole(scratch / "trace.json")
        except BaseException:
            shutil.rmtree(scratch, ignore_errors=True)
            raise
        try:
            self._saving = threading.Thread(target=self._compress, args=(scratch,))
            self._saving.start()
        except RuntimeError:  # No thread starts once the interpreter is exiting.
            self._saving = None
            self._compress(scratch)

    def wait(self) -> None:
        if self._saving:
            self._saving.join()

    def _compress(self, scratch: Path) -> None:
        try:
            with (
                whole_file(self.trace) as draft,
                (scratch / "trace.json").open("rb") as plain,
                gzip.open(draft, "wb", compresslevel=1) as packed,
            ):
                shutil.copyfileobj(plain, packed, 1 << 22)
        except OSError as error:
            self._warn(f"the profile is not saved: {error.strerror}")
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _check_whole(path: Path) -> None:
    """The profiler does not report a failed write."""
    tail = b""
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - 8192))
        tail = file.read().rstrip()
    if not tail.endswith(b"}"):
        raise RuntimeError("the profiler could not write all of it; is the disk full?")
