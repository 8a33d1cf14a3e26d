"""`save` and `load`, by suffix."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from netwright.errors import InputError, printable
from netwright.interop import c, native
from netwright.model.network import Network
from netwright.result.compiled import Compiled, network_of

SAVED = (".npz", ".onnx", ".c")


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
    if not path.parent.is_dir():
        raise InputError(f"The folder of {printable(str(path))} does not exist: create it first.")
    return path


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, then rename: a failure or Ctrl-C leaves the old file whole."""
    target = path.resolve()
    draft = target.with_name(f".netwright-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                draft.chmod(target.stat().st_mode & 0o777)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write {printable(str(path))}: {error.strerror}. Choose another place."
        ) from None
    finally:
        if draft.exists():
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


def save(result: Compiled | Network, path: str | os.PathLike[str]) -> None:
    """Write a .npz, .onnx or .c file, in the network's own precision."""
    network, target = network_of(result), destination(path, SAVED)
    compiled = result if isinstance(result, Compiled) else None
    if compiled and not compiled.is_current:
        raise InputError(
            "The weights or the problem changed after the certificate was issued. "
            "Save the .network alone, or compile again."
        )
    with replacing(target) as stream:
        if target.suffix.lower() == ".npz":
            native.write(network, compiled, stream)
        elif target.suffix.lower() == ".c":
            stream.write(c.source(network, compiled, target.stem).encode())
        else:
            from netwright.interop.onnx_export import to_model

            stream.write(to_model(network, compiled).SerializeToString())


def read(given: str | os.PathLike[str]) -> Compiled | Network:
    """A file's contents, even if its certificate is for other weights."""
    path = _path(given, SAVED[:2])
    with reading(path):
        if path.suffix.lower() == ".npz":
            return native.read(path)
        from netwright.interop import onnx_import

        return onnx_import.read(path)


def load(path: str | os.PathLike[str]) -> Compiled | Network:
    """Read a .npz or .onnx file: a Compiled if it holds the problem, else a Network."""
    result = read(path)
    if isinstance(result, Compiled) and not result.is_current:
        raise InputError(
            f"{printable(str(path))} changed after its certificate was issued. "
            "Restore the file, or see whether the claim holds with `netwright verify`."
        )
    return result
