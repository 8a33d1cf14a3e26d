"""Accepting an integer table, and checking a stored one."""

from dataclasses import replace

import numpy as np

from netwright import progress
from netwright.driver.check import check_target
from netwright.errors import ToleranceError
from netwright.model.accuracy import Accuracy
from netwright.model.fixed import Pieces
from netwright.model.problem import Problem
from netwright.model.target import Formulas, Original
from netwright.prove.table import table_error
from netwright.result.certificate import Certificate
from netwright.result.table import FixedTable


def certify(goal: Formulas | Original, pieces: Pieces, lsb: float) -> FixedTable:
    """Raises ToleranceError, with the input code as its point, unless the error is under `lsb`."""
    progress.report("proving: every input code")
    found, step = table_error(goal, pieces, lsb), pieces.output.step
    point = np.array([found.worst * pieces.input.step])
    if not found.upper < lsb:
        message = (
            f"The table's error could not be proved under {lsb:g} steps at the code {found.worst}."
        )
        raise ToleranceError(
            f"{message} Raise lsb, or leave that code out of the domain.", point=point
        )
    wanted = np.clip(
        goal.values(point[None], 0.0).item() / step, pieces.output.least, pieces.output.most
    )
    measured = float(abs(pieces(np.array(found.worst)) - wanted)) * step
    claim = Certificate("proved", found.upper * step, 0.0, measured, point, "", "proved")
    table = FixedTable(pieces, goal, lsb, claim)
    return replace(table, certificate=replace(claim, subject=table.digest()))


def check_table(table: FixedTable) -> Certificate:
    """Prove again that the error is under `lsb`, and within the stored bound."""
    pieces, ((lo,), (hi,)) = table.pieces, table.goal.domain.box
    if not lo <= pieces.first * pieces.input.step <= pieces.last * pieces.input.step <= hi:
        raise ToleranceError("The table's codes lie outside its domain. Make it again.")
    check_target(Problem(table.goal, Accuracy()))
    found = certify(table.goal, pieces, table.lsb).certificate
    if found.bound > table.certificate.bound * (1 + 1e-6):
        raise ToleranceError(f"The stored claim is unproved: the error is {found}. Make it again.")
    return found
