"""All that a file holds besides the weights, as one JSON document. See docs/file-format.md."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from netwright.arrays import Array, as_pairs
from netwright.certificate import Certificate, Compiled, Errors, FitReport, Witness
from netwright.domain import Domain, as_region
from netwright.errors import InputError, check_count, check_tolerance
from netwright.expr.graph import Expr, from_table, ordered, to_table
from netwright.expr.ops import is_well_formed
from netwright.network import Network
from netwright.problem import Problem
from netwright.program import Block, Form, Program, Stage, Step

FORMAT = 1
_ARRAYS = ("inner", "bias", "outer", "offset", "centre", "radius")


def check_format(version: Any) -> None:
    if version != FORMAT:
        raise InputError(
            f"it has format version {version!r}, and this netwright reads version {FORMAT}. "
            "Upgrade netwright."
        )


def _pack(values: Any) -> dict[str, Any]:
    array = np.asarray(values)
    return {"dtype": array.dtype.name, "values": as_pairs(array).tolist()}


def _unpack(packed: dict[str, Any]) -> Array:
    dtype = np.dtype(packed["dtype"])
    array = np.array(packed["values"], np.finfo(dtype).dtype)
    if not np.isfinite(array).all():
        raise ValueError("a number is not finite")
    return array.view(dtype)


def _pack_form(form: Form) -> list[Any]:
    return [list(form.terms), _pack(np.array([*form.terms.values(), form.constant]) * 1.0)]


def _unpack_form(signals: list[int], packed: dict[str, Any]) -> Form:
    *weights, constant = _unpack(packed).tolist()
    return Form(dict(zip(signals, weights, strict=True)), constant)


def _pack_witness(witness: Witness) -> dict[str, Any]:
    program = witness.program
    blocks = {b: k for k, b in enumerate(dict.fromkeys(s.block for s in program.steps if s.block))}
    return {
        "blocks": [
            {name: _pack(getattr(b, name)) for name in _ARRAYS}
            | {"reach": list(map(str, b.reach.regions))}
            | {"conjugate": b.conjugate, "meaning": b.meaning}
            for b in blocks
        ],
        "steps": [
            [blocks[s.block] if s.block else None, list(map(_pack_form, s.arguments))]
            for s in program.steps
        ],
        "formulas": to_table([e for stage in program.stages for e in stage.local]),
        "stages": [[len(s.local), s.operands, s.start, s.stop, s.results] for s in program.stages],
        "outputs": program.outputs,
        "roles": witness.roles.T.tolist(),
        "base": _pack(np.array(witness.base, complex)),
    }


def _unpack_formulas(table: dict[str, Any]) -> list[Expr]:
    roots = from_table(table)
    if not all(map(is_well_formed, ordered(roots))):
        raise ValueError("a formula of the witness is malformed")
    return roots


def _unpack_witness(packed: dict[str, Any], domain: Domain) -> Witness:
    blocks = [
        Block(
            **{name: _unpack(b[name]) for name in _ARRAYS},
            reach=Domain(tuple(map(as_region, b["reach"]))),
            conjugate=bool(b["conjugate"]),
            meaning=str(b["meaning"]),
        )
        for b in packed["blocks"]
    ]
    steps = tuple(
        Step(None if k is None else blocks[k], tuple(_unpack_form(*form) for form in forms))
        for k, forms in packed["steps"]
    )
    formulas = iter(_unpack_formulas(packed["formulas"]))
    stages = tuple(
        Stage(tuple([next(formulas) for _ in range(count)]), tuple(reads), a, b, tuple(results))
        for count, reads, a, b, results in packed["stages"]
    )
    base, a, b = _unpack(packed["base"]).tolist()
    roles = np.array(packed["roles"], int).reshape(2, -1).T
    return Witness(Program(domain, steps, stages, tuple(packed["outputs"])), roles, (base, a, b))


def to_record(compiled: Compiled) -> str:
    problem, report, original = compiled.problem, compiled.report, compiled.problem.original
    certificate = asdict(compiled.certificate)
    record = {
        "target": [formula.text for formula in problem.formulas],
        "label": problem.label,
        "domain": problem.domain.spelled(),
        "tol": problem.tol,
        "method": compiled.method,
        "certificate": certificate | {"worst_point": _pack(certificate["worst_point"])},
        "original": original and [[_pack(array) for array in layer] for layer in original.layers],
        "report": report and report.figures(),
        "witness": compiled.witness and _pack_witness(compiled.witness),
    }
    return json.dumps(record, separators=(",", ":"))


def from_record(text: str | bytes, network: Network) -> Compiled:
    record = json.loads(text)
    tol = None if record["tol"] is None else check_tolerance(record["tol"])
    domain = Domain.of(record["domain"])
    if len(domain.regions) != network.inputs:
        raise ValueError("the domain and the network have different numbers of inputs")
    if record["target"]:
        problem = Problem.of(record["target"], domain, tol)
    elif record["original"]:
        layers = [(_unpack(weight), _unpack(bias)) for weight, bias in record["original"]]
        problem = Problem.of_network(Network(layers, network.activation), domain, tol)
    else:
        problem = Problem(domain, tol, label=str(record["label"]))
    claim, report, witness = record["certificate"], record["report"], record["witness"]
    certificate = Certificate(
        **{name: str(claim[name]) for name in ("kind", "reason", "subject")},  # type: ignore[arg-type]
        **{name: float(claim[name]) for name in ("bound", "rounding", "measured")},  # type: ignore[arg-type]
        worst_point=_unpack(claim["worst_point"]).reshape(network.inputs),
    )
    if report:
        training, held_out = (
            report[part] and Errors(**{name: float(x) for name, x in report[part].items()})
            for part in ("training", "held_out")
        )
        taps = check_count(report["taps"], "taps")
        report = FitReport(int(report["samples"]), training, held_out, taps)
    witness = witness and _unpack_witness(witness, domain)
    return Compiled(network, certificate, problem, str(record["method"]), witness, report)
