"""Writing files whole, and never over an input or a file that cat-sim did not write."""

import csv
import filecmp
import json
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from uuid import uuid4

import pandas as pd

from cat_sim.data.safe_csv import unguarded, write_csv
from cat_sim.errors import InputError, listing

FORMAT_VERSION = 1
_DRAFTS = ".cat-sim-draft-"
_NOT_CSV = (".xlsx", ".xls", ".ods", ".parquet", ".sav")
_MAX_HEADER_CHARACTERS = 1 << 20

Inputs = Iterable[Path | None]


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a draft to write to, which takes the place of `path` only once it is whole."""
    draft = path.with_name(f"{_DRAFTS}{uuid4().hex[:8]}{path.suffix}")
    try:
        yield draft
        _move(draft, path, named=path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def check_table(out: Path, inputs: Inputs = ()) -> None:
    """Refuse, before any work, a place where no CSV file may be written."""
    _refuse_an_input(out, inputs)
    if (out.exists() and not out.is_file()) or out.suffix.lower() in _NOT_CSV:
        raise InputError(f"{out}: the output is a CSV file. Give --out a name that ends in .csv.")


def write_table(
    table: pd.DataFrame, out: Path, inputs: Inputs = (), optional: Iterable[str] = ()
) -> None:
    """Write a lone CSV file. It may replace only an earlier output, which has the same columns.

    The `optional` columns are those that the command does not always write.
    """
    check_table(out, inputs)
    if out.is_file() and out.stat().st_size:
        with out.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            lines = file.read(_MAX_HEADER_CHARACTERS).splitlines(keepends=True)
        header = set()
        with suppress(csv.Error):
            header = set(map(unguarded, next(csv.reader(lines), [])))
        if not header or (header ^ set(table.columns)) - set(optional):
            raise InputError(
                f"{out}: this file is no earlier output of this command, and would be lost. "
                "Move it away, or give --out another file."
            )
    out.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(out) as draft:
        write_csv(table, draft)


class Update:
    """The changes to a folder that are made together. Names are relative, with forward slashes."""

    def __init__(self, drafts: Path) -> None:
        self._drafts = drafts
        self.written: dict[str, Path] = {}
        self.removed: set[str] = set()
        self.withdrawn: set[str] = set()
        self.adopted: set[str] = set()

    def draft(self, name: str) -> Path:
        """Return where to write a file. Files take their places in the order of these calls."""
        return self.written.setdefault(
            name, self._drafts / f"{len(self.written)}.{Path(name).name}"
        )

    def remove(self, names: Iterable[str]) -> None:
        """Remove those of these files that are recorded as cat-sim's, and not written anew."""
        self.removed.update(names)

    def withdraw(self, names: Iterable[str]) -> None:
        """Remove files before anything is written, so that not even a kill mixes old with new."""
        self.withdrawn.update(names)

    def adopt(self, names: Iterable[str]) -> None:
        """Take these files as cat-sim's, recorded or not, because their content shows it."""
        self.adopted.update(names)


@dataclass(frozen=True)
class OutputFolder:
    """A folder that cat-sim shares with its user. A record in it lists cat-sim's own files."""

    path: Path
    kind: str
    """Such as `run` or `model`. Each kind has its own record, so two can share a folder."""
    inputs: tuple[Path | None, ...] = ()
    adopted: frozenset[str] = frozenset()
    """Files that are known to be cat-sim's, and that make up the record if there is none yet."""

    def own_files(self) -> set[str]:
        """List the files here that cat-sim wrote, and may replace."""
        names = list(self.adopted)
        if self._record.exists():
            try:
                stored = json.loads(self._record.read_bytes())
                if stored["format_version"] > FORMAT_VERSION:
                    raise ValueError("a newer format")
                names = [str(name) for name in stored["files"]]
            except (ValueError, KeyError, TypeError) as error:
                raise InputError(
                    f"{self._record}: damaged, or written by a newer cat-sim. Restore it, or give "
                    "--out another folder."
                ) from error
        return {name for name in names if _stays_inside(name) and (self.path / name).is_file()}

    def check(self, names: Iterable[str], adopted: Iterable[str] = ()) -> None:
        """Refuse if writing or removing these files would lose an input or a file of the user's."""
        if self.path.is_file():
            raise InputError(f"{self.path}: this is a file. Give --out a folder.")
        present = [name for name in names if (self.path / name).exists()]
        for name in present:
            _refuse_an_input(self.path / name, self.inputs)
        if present and (foreign := sorted(set(present) - self.own_files() - set(adopted))):
            raise InputError(
                f"{self.path}: the {self.kind} would replace its {listing(foreign)}, which cat-sim "
                "has no record of writing. Move that away, and try again."
            )

    @contextmanager
    def updating(self) -> Iterator[Update]:
        """Gather changes, and then make all of them or none."""
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            "", _DRAFTS, self.path, ignore_cleanup_errors=True
        ) as drafts:
            update = Update(Path(drafts))
            yield update
            with _signals_deferred():
                self._commit(update, Path(drafts))

    def clear_drafts(self) -> None:
        """Remove what a killed process left. No other process may be writing here."""
        for drafts in self.path.glob(f"{_DRAFTS}*/"):
            shutil.rmtree(drafts, ignore_errors=True)

    def _commit(self, update: Update, drafts: Path) -> None:
        """Move the drafts into place. If one step fails, undo those before it."""
        own = self.own_files()
        written = {
            name: draft
            for name, draft in update.written.items()
            if not self._is_unchanged_input(name, draft)
        }
        ours = own | {name for name in update.adopted if (self.path / name).is_file()}
        withdrawn = (update.withdrawn & ours) - (update.written.keys() - written.keys())
        removed = ((update.removed | update.withdrawn) & ours) - set(update.written)
        self.check([*removed, *written], update.adopted)
        # The record comes first, so that a killed process leaves no file of ours off it.
        self._write_record(ours | set(written))
        steps: list[tuple[str, Path | None]] = [(name, None) for name in sorted(withdrawn)]
        steps += [*written.items(), *((name, None) for name in sorted(removed - withdrawn))]
        with ExitStack() as undo:
            undo.callback(self._write_record, own)
            for number, (name, draft) in enumerate(steps):
                target = self.path / name
                target.parent.mkdir(exist_ok=True)
                earlier = drafts / f"earlier.{number}"
                if draft is None:
                    _move(target, earlier, named=target)
                else:
                    _keep_copy(target, earlier)
                    _move(draft, target, named=target)
                undo.callback(_restore, earlier, target)
            undo.pop_all()
        self._write_record((ours | set(written)) - removed)

    def _is_unchanged_input(self, name: str, draft: Path) -> bool:
        target = self.path / name
        return is_input(target, self.inputs) and filecmp.cmp(target, draft, shallow=False)

    @property
    def _record(self) -> Path:
        return self.path / f"{self.kind}-files.json"

    def _write_record(self, names: set[str]) -> None:
        record = {"format_version": FORMAT_VERSION, "files": sorted(names)}
        with atomic_write(self._record) as draft:
            draft.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Hold back Ctrl-C and SIGTERM until the block is over."""
    caught: list[int] = []
    try:
        with ExitStack() as handlers:
            if threading.current_thread() is threading.main_thread():  # Only it gets signals.
                for number in (signal.SIGINT, signal.SIGTERM):
                    earlier = signal.signal(number, lambda number, _: caught.append(number))
                    handlers.callback(signal.signal, number, earlier or signal.SIG_DFL)
            yield
    finally:
        for one in caught[:1]:
            signal.raise_signal(one)


def is_input(path: Path, inputs: Inputs) -> bool:
    """Whether `path` is one of these files under any name, such as a link's."""
    return path.exists() and any(one and one.exists() and path.samefile(one) for one in inputs)


def _refuse_an_input(path: Path, inputs: Inputs) -> None:
    if is_input(path, inputs):
        raise InputError(
            f"{path}: this is one of the inputs, and the output would replace it. "
            "Give --out another place."
        )


def _stays_inside(name: str) -> bool:
    path = PureWindowsPath(name)  # It splits at either kind of slash.
    return not path.anchor and ".." not in path.parts


def _move(source: Path, target: Path, named: Path) -> None:
    """Move a file. An error gives the name that the user knows, and not a draft's."""
    try:
        source.replace(target)
    except PermissionError as error:
        raise InputError(
            f"{named}: this file cannot be replaced ({error.strerror}). Close any program that "
            "has it open, such as Excel, and try again."
        ) from error


def _keep_copy(file: Path, copy: Path) -> None:
    if file.exists():
        try:
            copy.hardlink_to(file)
        except OSError:  # Some file systems have no links.
            shutil.copy2(file, copy)


def _restore(earlier: Path, target: Path) -> None:
    if earlier.exists():
        earlier.replace(target)
    else:
        target.unlink()
