"""`save` and `load`, by suffix."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from netwright.errors import InputError, printable
from netwright.interop import c, native
from netwright.interop.table_source import c_source, verilog_source
from netwright.model.network import Network
from netwright.result.compiled import Compiled, network_of
from netwright.result.table import FixedTable

SAVED = (".npz", ".onnx", ".c")
TABLES = (".npz", ".c", ".v")


def _path(given: Any, suffixes: tuple[str, ...]) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"path is a {type(given).__name__}: give a file name.")
    path = Path(given)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{printable(str(path))} has the wrong suffix: use {', '.join(suffixes)}.")
    return path


def destination(given: Any, suffixes: tuple[str, ...]) -> Path:
    """A path to write to, checked before any long work."""
    path = _path(given, suffixes)
    if not os.path.isdir(path.parent):
        raise InputError(
            f"The folder of {printable(str(path))} does not exist or is closed: create it."
        )
    return path


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, then rename: a failure or Ctrl-C leaves the old file whole."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".netwright-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as stream:
            if os.path.lexists(target):
                mode = target.stat().st_mode  # a loop of links fails here
                if not mode & stat.S_IWUSR:
                    raise PermissionError(errno.EACCES, "it is read-only")
                draft.chmod(stat.S_IMODE(mode))
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write {printable(str(path))}: {error.strerror}. Choose another place."
        ) from None
    finally:
        if os.path.exists(draft):
            draft.unlink()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong."""
    start = f"Cannot read {printable(str(path))}"
    try:
        yield
    except InputError as error:
        raise InputError(f"{start}: {error}") from None
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"{start}: {error.strerror}. Check the path.") from None
    except Exception as error:  # damage shows as any error of the libraries that decode the file
        cause = printable(f"{type(error).__name__}: {error}"[:200])
        raise InputError(
            f"{start}: it is damaged, or not a {path.suffix} file ({cause}). Save it again."
        ) from None


def _save_table(table: FixedTable, target: Path) -> None:
    with replacing(target) as stream:
        if target.suffix.lower() == ".npz":
            native.write_table(table, stream)
        else:
            source = c_source if target.suffix.lower() == ".c" else verilog_source
            stream.write(source(table, target.stem).encode())


def save(result: Compiled | Network | FixedTable, path: str | os.PathLike[str]) -> None:
    """Write a network in its own precision, or a table. A failure leaves any old file whole.

    Args:
        result: What compile, fit, narrow or tabulate returned, or a Network.
        path: A .npz, .onnx or .c file for a network; a .npz, .c or .v file for a table.

    Raises:
        InputError: The path cannot be written, or the certificate is for something else.
    """
    if isinstance(result, Compiled | FixedTable) and not result.is_current:
        raise InputError(
            "The weights or the problem changed after the certificate was issued. "
            "Save the .network alone, or compile again."
        )
    if isinstance(result, FixedTable):
        return _save_table(result, destination(path, TABLES))
    network, target = network_of(result), destination(path, SAVED)
    compiled = result if isinstance(result, Compiled) else None
    with replacing(target) as stream:
        if target.suffix.lower() == ".npz":
            native.write(network, compiled, stream)
        elif target.suffix.lower() == ".c":
            stream.write(c.source(network, compiled, target.stem).encode())
        else:
            from netwright.interop.onnx_export import to_model

            stream.write(to_model(network, compiled).SerializeToString())


def read(given: str | os.PathLike[str]) -> Compiled | Network | FixedTable:
    """A file's contents, even if its certificate is for other weights."""
    path = _path(given, SAVED[:2])
    with reading(path):
        if path.suffix.lower() == ".npz":
            with path.open("rb") as stream:
                return native.read(stream)
        from netwright.interop import onnx_import

        return onnx_import.read(path)


def load(path: str | os.PathLike[str]) -> Compiled | Network | FixedTable:
    """Read a saved result, or another tool's multilayer perceptron. No code in it runs.

    Args:
        path: A .npz or .onnx file.

    Returns:
        A Compiled or a FixedTable if the file holds its problem, and otherwise a Network.

    Raises:
        InputError: The file is damaged, newer than this release or not a perceptron, or it
            changed after its certificate was issued.
    """
    result = read(path)
    if not isinstance(result, Network) and not result.is_current:
        raise InputError(
            f"{printable(str(path))} changed after its certificate was issued. "
            "Restore the file, or see whether the claim holds with `netwright verify`."
        )
    return result
