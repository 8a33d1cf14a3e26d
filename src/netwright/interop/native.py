"""The native format: a NumPy .npz archive of plain arrays."""

import itertools
import json
from pathlib import Path
from typing import BinaryIO

import numpy as np

from netwright.errors import InputError
from netwright.interop.record import FORMAT, check_format, from_record, read_clamp, to_record
from netwright.model.activation import named
from netwright.model.network import Network, check_size
from netwright.result.compiled import Compiled

MAX_BYTES = 2_000_000_000  # once unpacked


def write(network: Network, compiled: Compiled | None, stream: BinaryIO) -> None:
    np.savez_compressed(
        stream,
        netwright_format=FORMAT,
        activation=network.activation.formula,
        activation_name=network.activation.name,
        sizes=network.sizes,
        weights=np.concatenate([weight.ravel() for weight, _ in network.layers]),
        biases=np.concatenate([bias for _, bias in network.layers]),
        clamp=json.dumps(network.clamp and network.clamp.spelled()),
        record=(to_record(compiled) if compiled else "").encode(),
    )


def read(path: Path) -> Compiled | Network:
    with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
        if "netwright_format" not in archive:
            raise InputError("netwright did not write it. Build a Network from its arrays.")
        assert archive.zip
        if sum(item.file_size for item in archive.zip.infolist()) > MAX_BYTES:
            raise InputError(f"it unpacks to more than {MAX_BYTES:,} bytes, which is the limit.")
        check_format(archive["netwright_format"].item())
        sizes = archive["sizes"].tolist()
        shapes = [(rows, columns) for columns, rows in itertools.pairwise(sizes)]
        counts = [rows * columns for rows, columns in shapes]
        check_size(len(shapes), sum(sizes[1:]), sum(counts))
        weights = np.split(archive["weights"], np.cumsum(counts)[:-1])
        biases = np.split(archive["biases"], np.cumsum(sizes[1:-1], dtype=int))
        layers = [(w.reshape(s), b) for w, s, b in zip(weights, shapes, biases, strict=True)]
        activation = named(archive["activation"].item(), archive["activation_name"].item())
        network, record = (
            Network(
                layers,
                activation,
                read_clamp(archive["clamp"].item() if "clamp" in archive else "null"),
            ),
            archive["record"].item(),
        )
    return from_record(record, network) if record else network
