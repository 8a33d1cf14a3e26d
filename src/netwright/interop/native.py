"""The native format: a NumPy .npz archive of plain arrays."""

import io
import itertools
import json
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np

from netwright.arrays import Array
from netwright.errors import InputError
from netwright.interop.record import FORMAT, check_format, from_record, read_clamp, to_record
from netwright.model.activation import named
from netwright.model.domain import Domain
from netwright.model.fixed import Format, Pieces
from netwright.model.network import Network, check_size
from netwright.model.target import Formulas, Original
from netwright.result.certificate import Certificate
from netwright.result.compiled import Compiled, network_of
from netwright.result.table import FixedTable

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


def write_table(table: FixedTable, stream: BinaryIO) -> None:
    pieces, goal, claim, network = table.pieces, table.goal, table.certificate, io.BytesIO()
    if isinstance(goal, Original):
        write(goal.function, None, network)
    record = {
        "target": goal.label,
        "domain": goal.domain.spelled(),
        "formats": [str(pieces.input), str(pieces.output)],
        "numbers": [pieces.first, pieces.last, pieces.guard],
        "lsb": table.lsb,
        "claim": [claim.bound, claim.measured, claim.worst_point.item(), claim.subject],
    }
    np.savez_compressed(
        stream,
        netwright_format=FORMAT,
        table=json.dumps(record),
        piece_sizes=pieces.sizes,
        values=pieces.values,
        bends=pieces.bends,
        network=np.frombuffer(network.getvalue(), np.uint8),
    )


def _read_table(archive: Mapping[str, Array]) -> FixedTable:
    record = json.loads(archive["table"].item())
    source, result = (Format.of(text, "a format") for text in record["formats"])
    (first, last, guard), domain = map(int, record["numbers"]), Domain.of(record["domain"])
    pieces = Pieces(
        source,
        result,
        first,
        last,
        guard,
        archive["piece_sizes"],
        archive["values"],
        archive["bends"],
    )
    goal: Formulas | Original
    if archive["network"].size:
        network = network_of(read(io.BytesIO(archive["network"].tobytes())))
        goal = Original(domain, str(record["target"]), network)
    else:
        goal = Formulas.of(record["target"], domain)
    bound, measured, worst, subject = record["claim"]
    claim = Certificate(
        "proved",
        float(bound),
        0.0,
        float(measured),
        np.array([float(worst)]),
        "",
        "proved",
        None,
        str(subject),
    )
    return FixedTable(pieces, goal, float(record["lsb"]), claim)


def read(stream: BinaryIO) -> Compiled | Network | FixedTable:
    with np.lib.npyio.NpzFile(stream) as archive:
        if "netwright_format" not in archive:
            raise InputError("netwright did not write it. Build a Network from its arrays.")
        assert archive.zip
        if sum(item.file_size for item in archive.zip.infolist()) > MAX_BYTES:
            raise InputError(f"it unpacks to more than {MAX_BYTES:,} bytes, which is the limit.")
        check_format(archive["netwright_format"].item())
        if "table" in archive:
            return _read_table(archive)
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
