"""Writes the lines that a command gives for each input file, to stdout or to an output file."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from fastasc.cli.console import notify, show, show_data
from fastasc.cli.signals import ending_input_on_signal
from fastasc.data.audio import STREAM
from fastasc.data.files import names_a_clip
from fastasc.data.outputs import remove_drafts, replacing, require_free
from fastasc.data.resume_log import Append, ResumeLog, Stamp, stamp_of
from fastasc.data.wording import counted
from fastasc.errors import InputError

_NOT_IN_THE_KEY = ("model", "paths", "output", "force", "threads", "executor")

type Edit = Callable[[str], str | None]
"""What a line becomes. None leaves it out."""


def require_output(output: Path | None, *, force: bool, inputs: Sequence[Path]) -> None:
    """Refuse, before any work, an ``-o`` that is not free, or standard input that is no pipe."""
    if inputs[-1] == STREAM and (sys.stdin is None or sys.stdin.isatty()):
        raise click.UsageError("A PATH of - needs a pipe, as in: arecord | fastasc ... -")
    if output is None:
        return
    read = (Path("/dev/stdin") if path == STREAM else path for path in inputs)
    require_free(output, force=True, inputs=read)
    # As in `-o *.wav`, where the first recording would be taken for the output.
    if names_a_clip(output.name) or output.suffix.lower() == ".npz":
        raise InputError(f"{output} is named as a recording or a model. Choose another name.")
    require_free(output, force=force)


class Results(ABC):
    """Takes the lines of each ``pending`` file. A bad file is reported, and the others go on."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.pending = files
        self.failures = 0

    @abstractmethod
    def add(self, path: Path, lines: Iterable[str]) -> None:
        """Take all of one file's lines. If they raise an InputError, that file has failed."""

    def fail(self, problem: object) -> None:
        notify("Error", problem)
        self.failures += 1

    @abstractmethod
    def finish(self) -> None:
        """Write what is still to be written."""

    def _until_failure(self, lines: Iterable[str]) -> Iterator[str]:
        try:
            yield from lines
        except InputError as error:
            self.fail(error)


@contextmanager
def writing_results(
    output: Path | None,
    files: Sequence[Path],
    header: Sequence[str],
    *,
    model: Stamp | None,
    force: bool,
    for_people: bool,
    resume: bool = True,
    edit: Edit = str,
) -> Iterator[Results]:
    """Send the results of ``files`` to ``output`` or stdout, and exit with 1 if any file is bad.

    ``model`` is the stamp of the model's file, from before it was loaded. With it and all of the
    command's options unchanged, a run into a file skips what an interrupted run had finished,
    unless ``resume`` is false. If the one file is ``-``, a signal ends the input, not the run.
    Each line passes through ``edit`` in its final order, just before it is written.
    """
    live = [*files] == [STREAM]
    results: Results
    with ExitStack() as stack:
        if live:
            stack.enter_context(ending_input_on_signal())
        if output is None:
            results = _Streamed(files, header, show if for_people else show_data, edit)
        elif live:
            results = _Streamed(files, header, _LiveFile(output, force).write, edit)
        else:
            options = click.get_current_context().params.items()
            chosen = sorted(item for item in options if item[0] not in _NOT_IN_THE_KEY)
            log = ResumeLog.of(output, [model, header, *chosen])
            append = stack.enter_context(log.appending())
            results = _Logged(files, header, output, log, append, edit, force=force, resume=resume)
        try:
            yield results
        except KeyboardInterrupt as interrupt:
            if output and resume and len(files) > 1:
                interrupt.add_note("Run the same command again to go on from here.")
            raise
        if results.failures < len(files):
            results.finish()
    if results.failures:
        raise click.exceptions.Exit(1)


class _Streamed(Results):
    """Writes each line as it comes. The header waits for the first, in case every file is bad."""

    def __init__(
        self, files: Sequence[Path], header: Sequence[str], write: Callable[[str], None], edit: Edit
    ) -> None:
        super().__init__(files)
        self._header, self._write, self._edit = header, write, edit

    def add(self, path: Path, lines: Iterable[str]) -> None:
        for line in filter(None, map(self._edit, self._until_failure(lines))):
            self._write("\n".join([*self._header, line]))
            self._header = ()

    def finish(self) -> None:
        if self._header:
            self._write("\n".join(self._header))


class _LiveFile:
    """Live sound cannot be heard again, so each line goes straight into the output itself."""

    def __init__(self, path: Path, force: bool) -> None:
        self._path, self._force, self._begun = path, force, False

    def write(self, text: str) -> None:
        if not self._begun:
            require_free(self._path, force=self._force)
        with self._path.open("ab") if self._begun else replacing(self._path) as file:
            file.write(_encoded([text]))
        self._begun = True


class _Logged(Results):
    """Keeps each file's lines in a log, from which the output is written whole at the end."""

    def __init__(
        self,
        files: Sequence[Path],
        header: Sequence[str],
        output: Path,
        log: ResumeLog,
        append: Append,
        edit: Edit,
        *,
        force: bool,
        resume: bool,
    ) -> None:
        self._names, self._header, self._output = [*map(str, files)], header, output
        self._log, self._append, self._edit, self._force = log, append, edit, force
        self._stamps = {name: stamp_of(name) for name in self._names}  # before any file is read
        self._answered = {
            name
            for name, entry in zip(self._names, log.read(self._names), strict=True)
            if resume and entry and entry["whole"] and entry["stamp"] == self._stamps[name]
        }
        super().__init__([path for path in files if str(path) not in self._answered])
        if done := len(files) - len(self.pending):
            notify("Resuming", f"{done:,} of {counted(len(files), 'file')} are done.")

    def add(self, path: Path, lines: Iterable[str]) -> None:
        name, failures = str(path), self.failures
        lines = [*self._until_failure(lines)]
        whole = self.failures == failures
        if whole or (lines and self.failures < len(self._names)):
            self._append(name, {"stamp": self._stamps.get(name), "whole": whole, "lines": lines})
            self._answered.add(name)

    def finish(self) -> None:
        require_free(self._output, force=self._force)  # it may have been made since the start
        with replacing(self._output) as file:
            file.write(_encoded(self._header))
            for entry in self._log.read(name for name in self._names if name in self._answered):
                if entry is None:
                    raise InputError(f"{self._log.path} was removed during the run. Run it again.")
                file.write(_encoded(filter(None, map(self._edit, entry["lines"]))))
        self._log.remove()
        remove_drafts([self._output])


def _encoded(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace")
