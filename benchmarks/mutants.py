"""Breaks the checker in one way at a time, in a copy of the source. A test must fail each time."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import row, table

ROOT = Path(__file__).parents[1]
# By test file: the source file, its sound text, and an unsound text.
MUTANTS = {
    "rigorous": [
        ("rigorous/rounding.py", "return bound * UP + TINY", "return bound"),
        ("rigorous/rounding.py", "(UP + EPS * sizes.shape[-1])", "1"),
        ("rigorous/affine.py", "+ rounding + underflow) * UP", ") * UP"),
        ("rigorous/affine.py", " + EPS * dot_up(np.abs(matrix), radii)", ""),
        ("rigorous/affine.py", "total[:, EXACT] += wide.size(self.constant)", "pass"),
        ("rigorous/supremum.py", "np.maximum(settled, unsettled)", "settled"),
        ("rigorous/continuity.py", "[everywhere, *below, *clear]", "[everywhere, *below]"),
        ("rigorous/continuity.py", "below[1] | (sign.hi <= 0)", "everywhere"),
        ("rigorous/taylor.py", "EPS", "0"),
        ("rigorous/horner.py", "EPS", "0"),
        ("rigorous/horner.py", "(dropped + rounding + carried)", "(rounding + carried)"),
        ("rigorous/horner.py", " + doubt * norm_x", ""),
        ("rigorous/subdivide.py", " + np.abs(dropped).sum(axis=2)", ""),
        ("rigorous/subdivide.py", "np.repeat([-1, 1],", "np.repeat([1, -1],"),
        ("rigorous/ranges.py", "if constant >= 0 and all(", "if all("),
        ("rigorous/ranges.py", "naive_range(term, domain)[0] > 0", "True"),
        ("rigorous/pieces.py", "EPS", "0"),
        ("prove/zonotope.py", "(most - least) / 2 * UP + TINY", "(most - least) / 4"),
        ("prove/zonotope.py", "EPS", "0"),
        ("rigorous/asymptotes.py", '.increasing("exp") * 2', '.increasing("exp") * 0'),
    ],
    "checker": [
        ("prove/stages.py", "require(inside,", "require(True,"),
        ("prove/squares.py", "self.in_reach &= inside", "self.lost &= False"),
        ("prove/layers.py", "require(near,", "require(True,"),
        ("prove/layers.py", "require(in_order,", "require(True,"),
        ("prove/stages.py", "jitter) + slope * incoming)", "jitter))"),
        ("prove/stages.py", "total += abs(weight) * operands[index].error", "pass"),
        ("prove/squares.py", "linear = node.deviation + rounding", "linear = rounding"),
        ("prove/squares.py", "require(block.reach == unit,", "require(True,"),
        ("prove/folds.py", "require(total.terms == expected,", "require(True,"),
        ("prove/folds.py", "pair(left_out + EPS * len(expected))", "pair(0.0)"),
        ("prove/composition.py", "pair(composition.target_distance(floor))", "0"),
        ("prove/composition.py", "0) + self.context.deviations.outputs)", "0))"),
        ("prove/composition.py", "doubtful.add(_monic(base))", "continue"),
        ("prove/expansion.py", "self.value[1] + slopes * radius / 2", "self.value[1]"),
        ("prove/twin.py", "up(gap / factor)", "0.0"),
        ("prove/witness.py", "require(labelled,", "require(True,"),
        ("prove/witness.py", "require(in_field and convex,", "require(in_field,"),
        ("prove/witness.py", "program.domain.regions == domain.regions", "True"),
    ],
    "stages": [
        ("prove/squares.py", "self.noise.blank, operand.error)", "self.noise.blank, pair(0.0))"),
        ("prove/squares.py", "(curved * (ideal.radius + radius))", "(0 * radius)"),
        ("prove/squares.py", "up(moved[1] + _search(", "up(_search("),
        ("prove/noise.py", " + b * coefficients[::-1].conj()", ""),
        ("prove/stages.py", "np.where(is_continuous((f,), x),", "np.where(True,"),
        ("prove/conics.py", "1 / np.sqrt(1 + wedge**2)]", "1]"),
        ("prove/conics.py", " + abs(weight) * noise)", ")"),
        ("prove/conics.py", "error + pair(left_out * largest)", "error"),
        ("prove/conics.py", "up(deviation + pair(error))", "up(deviation)"),
        ("prove/conics.py", " + size * bottom.error)", ")"),
        ("prove/conics.py", "target, block.reach).upper", "target, block.reach).upper * 0"),
        ("prove/conics.py", "require(not signed,", "require(True,"),
        ("prove/conics.py", "require(furthest <= al.HALF,", "require(True,"),
        ("prove/conics.py", "deviation.sum()) <= reach,", "deviation.sum()) >= 0,"),
        ("prove/conics.py", " and expand(gap) is al.ZERO", ""),
        ("prove/carries.py", "errors += _past_corner(expansion, offsets, radii)", "pass"),
        ("prove/carries.py", "both, found.miss + 32", "both, 32"),
        ("prove/layers.py", "return values.minus(bent, self.radii)", "return values"),
    ],
    "bundles": [
        ("prove/bundles.py", "flat.error + leftover + ", "flat.error + "),
        ("prove/bundles.py", "dot_up(np.abs(weights), spread)", "np.abs(weights @ spread)"),
        ("prove/bundles.py", "if not np.all(leftover <=", "if not np.all(0 <="),
    ],
    "engineering": [
        ("rigorous/identities.py", "{x: root})[0]) is al.ZERO", "{x: root})[0]) is not None"),
        ("rigorous/identities.py", "al.add(*squares, rest)", "al.add(*squares)"),
    ],
    "rounding": [
        ("rigorous/rounding.py", "self.gamma(np.maximum(count - 1, 0)) * terms", "0"),
        ("rigorous/rounding.py", "error = products + ", "error = "),
        ("rigorous/rounding.py", "self.input_roundings * self.eps / 2", "0"),
        ("prove/execution.py", "total = total + weighed(step.error)", "pass"),
    ],
    "deploy": [
        ("prove/table.py", "+ dropped + 0.5)", "- 1)"),
        ("prove/lookup.py", "1.001 * run", "0"),
    ],
}  # fmt: skip


def _first_failure(source, tests):
    command = [sys.executable, "-m", "pytest", "-qx", "--tb=no", f"tests/test_{tests}.py"]
    command += ["-k", "not runtime and not verilog and not _c_"]  # slow, and not about the checker
    settings = os.environ | {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": "1"}
    run = subprocess.run(command, cwd=ROOT, env=settings, capture_output=True, text=True)
    failed = [line for line in run.stdout.splitlines() if line.startswith("FAILED")]
    assert failed or run.returncode == 0, run.stdout  # a mutant that cannot load shows nothing
    return failed[0].partition("::")[2].split("[")[0].split()[0] if failed else None


def _mutated(text, sound, unsound):
    assert sound in text, sound
    if sound == "EPS":  # every allowance for rounding in the file becomes 0
        head, line, rest = text.partition("from netwright.arrays import ")
        names, _, rest = rest.partition("\n")
        return f"{head}{line}{names}\nEPS = 0.0\n{rest}"
    return text.replace(sound, unsound)


def main():
    table("Unsound checkers", "file", "change", "first test to fail")
    caught = []
    with tempfile.TemporaryDirectory() as folder:
        source = Path(shutil.copytree(ROOT / "src", Path(folder, "src")))
        for tests, mutants in MUTANTS.items():
            assert not _first_failure(source, tests)
            for name, sound, unsound in mutants:
                path = source / "netwright" / name
                text = path.read_text()
                path.write_text(_mutated(text, sound, unsound))
                caught.append(_first_failure(source, tests))
                path.write_text(text)
                row(name, f"`{sound}` to `{unsound}`", caught[-1] or "NONE")
    print(f"\n{sum(map(bool, caught))} of {len(caught)} caught")
    if not all(caught):
        sys.exit(1)
