"""All that a file holds besides the weights, as one JSON document. See docs/file-format.md."""

import json
from dataclasses import asdict
from typing import Any, get_args

import numpy as np

from netwright.arrays import Array, as_pairs
from netwright.errors import InputError, check_count
from netwright.expr.graph import from_table, to_table
from netwright.model.accuracy import Accuracy, read_accuracy
from netwright.model.activation import Layered
from netwright.model.domain import Domain
from netwright.model.network import Network
from netwright.model.problem import Problem
from netwright.model.program import Block, Form, Meaning, Program, Stage, Step, Witness
from netwright.model.regions import as_region
from netwright.model.target import Formulas, Original, Target
from netwright.result.certificate import Certificate, Kind, RoundingKind
from netwright.result.compiled import Compiled
from netwright.result.report import FitReport, Residuals

FORMAT = 2
_ARRAYS = ("inner", "bias", "outer", "offset", "centre", "radius")


def check_format(version: Any) -> None:
    if version not in range(1, FORMAT + 1):
        raise InputError(
            f"it has format version {version!r}, and this netwright reads up to version {FORMAT}. "
            "Upgrade netwright."
        )


def _pack(values: Any) -> dict[str, Any]:
    array = np.asarray(values)
    return {"dtype": array.dtype.name, "values": as_pairs(array).tolist()}


def _unpack(packed: dict[str, Any]) -> Array:
    """Always in double precision: arithmetic in a narrower type would round unseen."""
    array = np.array(packed["values"], float)
    if not np.isfinite(array).all():
        raise ValueError("a number is not finite")
    return array.view(complex) if np.dtype(packed["dtype"]).kind == "c" else array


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
        "twin": witness.twin,
        "magnification": witness.magnification,
        "displacement": [witness.scale, witness.shift],
        "base": _pack(np.array(witness.base, complex)),
    }


def _unpack_witness(packed: dict[str, Any], domain: Domain) -> Witness:
    blocks = [
        Block(
            **{name: _unpack(b[name]) for name in _ARRAYS},
            reach=Domain(tuple(map(as_region, b["reach"]))),
            conjugate=bool(b["conjugate"]),
            meaning=_one_of(b["meaning"], Meaning),
        )
        for b in packed["blocks"]
    ]
    steps = tuple(
        Step(None if k is None else blocks[k], tuple(_unpack_form(*form) for form in forms))
        for k, forms in packed["steps"]
    )
    formulas = iter(from_table(packed["formulas"]))
    stages = tuple(
        Stage(tuple([next(formulas) for _ in range(count)]), tuple(reads), a, b, tuple(results))
        for count, reads, a, b, results in packed["stages"]
    )
    base, a, b = _unpack(packed["base"]).tolist()
    roles = np.array(packed["roles"], int).reshape(2, -1).T
    twin, (scale, shift) = bool(packed.get("twin")), map(float, packed.get("displacement", (1, 0)))
    program = Program(domain.as_box() if twin else domain, steps, stages, tuple(packed["outputs"]))
    return Witness(
        program, roles, (base, a, b), twin, scale, shift, float(packed.get("magnification", 0))
    )


def _pack_conditions(accuracy: Accuracy) -> dict[str, Any]:
    """As the arguments of `compile`. JSON has no infinity, so a range is text."""
    within = accuracy.within and ":".join(map(repr, accuracy.within))
    fields = asdict(accuracy) | {
        "within": within,
        "through": {repr(x): y for x, y in accuracy.through},
    }
    return {name: value for name, value in fields.items() if name != "tol"}


def to_record(compiled: Compiled) -> str:
    problem, report, goal = compiled.problem, compiled.report, compiled.problem.goal
    certificate, original = asdict(compiled.certificate), None
    if isinstance(goal, Original):
        original = [[_pack(array) for array in layer] for layer in goal.function.layers]
    record = {
        "target": [f.text for f in goal.formulas] if isinstance(goal, Formulas) else [],
        "label": goal.label,
        "domain": problem.domain.spelled(),
        "tol": problem.tol,
        "conditions": _pack_conditions(problem.accuracy),
        "endless": problem.endless,
        "method": compiled.method,
        "certificate": certificate | {"worst_point": _pack(certificate["worst_point"])},
        "original": original,
        "report": report and asdict(report),
        "witness": compiled.witness and _pack_witness(compiled.witness),
    }
    return json.dumps(record, separators=(",", ":"))


def _one_of(value: Any, choices: Any) -> Any:
    if value not in get_args(choices):
        raise ValueError(f"{value!r} is not one of {get_args(choices)}")
    return value


def _unpack_goal(record: dict[str, Any], network: Network) -> Target:
    domain = Domain.of(record["domain"])
    if len(domain.regions) != network.inputs:
        raise ValueError("the domain and the network have different numbers of inputs")
    if record["target"]:
        return Formulas.of(record["target"], domain)
    if record["original"]:
        layers = [(_unpack(weight), _unpack(bias)) for weight, bias in record["original"]]
        return Original.of(Network(layers, network.activation), domain)
    return Target(domain, str(record["label"]))


def _unpack_certificate(claim: dict[str, Any], inputs: int) -> Certificate:
    bound, rounding, measured = (float(claim[name]) for name in ("bound", "rounding", "measured"))
    if not (bound >= 0 and rounding >= 0):
        raise ValueError("a bound is not a size")
    return Certificate(
        _one_of(claim["kind"], Kind),
        bound,
        rounding,
        measured,
        _unpack(claim["worst_point"]).reshape(inputs),
        str(claim["reason"]),
        _one_of(claim.get("rounding_kind", "measured"), RoundingKind),  # format 1 has none
        None if claim.get("relative") is None else float(claim["relative"]),
        str(claim["subject"]),
    )


def _unpack_report(report: dict[str, Any]) -> FitReport:
    training, held_out = (
        report[part] and Residuals(**{name: float(x) for name, x in report[part].items()})
        for part in ("training", "held_out")
    )
    taps, lookahead = check_count(report["taps"], "taps"), int(report.get("lookahead", 0))
    if not 0 <= lookahead < taps:
        raise ValueError("the lookahead is not among the taps")
    return FitReport(
        int(report["samples"]), training, held_out, taps, lookahead, float(report.get("margin", 0))
    )


def from_record(text: str | bytes, network: Network) -> Compiled:
    record = json.loads(text)
    if isinstance(network.activation, Layered):
        raise ValueError("a certificate comes with layers of several activations")
    goal = _unpack_goal(record, network)
    left, right = map(bool, record.get("endless", (False, False)))
    accuracy = read_accuracy(goal.domain, record["tol"], **record.get("conditions", {}))
    if (
        (left and goal.domain.box[0][0] >= 0)
        or (right and goal.domain.box[1][0] <= 0)
        or ((left or right) and goal.domain.dimension > 1)
    ):
        raise ValueError("an infinite end does not lie beyond its core")
    return Compiled(
        network,
        _unpack_certificate(record["certificate"], network.inputs),
        Problem(goal, accuracy, (left, right)),
        str(record["method"]),
        record["witness"] and _unpack_witness(record["witness"], goal.domain),
        record["report"] and _unpack_report(record["report"]),
    )


def read_clamp(text: str) -> Domain | None:
    regions = json.loads(text)
    return None if regions is None else Domain.of(regions)
