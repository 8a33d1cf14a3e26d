"""Exported C against libm and the kernel, and integer tables against the usual one."""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import netwright as nw
from benchmarks.measure import best_time, row, table, timed, warm_up
from tests import oracle

POINTS = 20_000
FIRST_RELEASE = "3105b6a"  # its exports ran every unit, from a table of weights
ONE_VARIABLE = [
    ("gelu(x)", (-8, 8), "0.5f * v * (1 + erff(0.70710678f * v))"),
    ("tanh(x)", (-4, 4), "tanhf(v)"),
    ("erf(x)", (-4, 4), "erff(v)"),
    ("sigmoid(x)", (-8, 8), "1 / (1 + expf(-v))"),
    ("sin(x)", (0, 6.3), "sinf(v)"),
    ("log(x)", (0.1, 10), "logf(v)"),
]
SEVERAL = [
    ("x*exp(-y/x)", {"x": "1:5", "y": "0:3"}, "relu", 1e-5, "float64"),
    ("sin(x*y)", {"x": "-1:1", "y": "0:2"}, "tanh", 1e-3, "float32"),
    ("a*b/(1+c)", dict.fromkeys("abc", "0:2"), "gelu", 1e-3, "float32"),
    (oracle.BUMP, {"z": "disc(1)"}, "modrelu", 1e-4, "float64"),
    (oracle.KERR, {"z": "disc(1)"}, "split_tanh", 1e-3, "float32"),
]
CORTEX_M4 = "arm-none-eabi-gcc -O2 -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16"
# In its own file, so that the call is not inlined: no more is libm's.
CALLER = """#include <stddef.h>
void f_eval(const {real} *x, {real} *y);
void each(const {real} *x, {real} *y, size_t count)
{{ for (size_t k = 0; k < count; k++) f_eval(x + {inputs} * k, y + {outputs} * k); }}
"""
LIBM = """#include <math.h>
#include <stddef.h>
void each(const float *x, float *y, size_t count)
{{ for (size_t k = 0; k < count; k++) {{ const float v = x[k]; y[k] = {call}; }} }}
"""


def _library(folder, flags, *texts):
    work = Path(tempfile.mkdtemp(dir=folder))
    paths = [work / f"{k}.c" for k in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    shared = ["-shared", "-fPIC", "-Wl,-Bsymbolic", "-o", work / "f.so", "-lm"]
    subprocess.run(["gcc", *flags.split(), *paths, *shared], check=True)
    return ctypes.CDLL(work / "f.so")


def _nanoseconds(function, x, wanted, allowed):
    y = np.empty_like(wanted)
    seconds = best_time(function, x.ctypes, y.ctypes, ctypes.c_size_t(len(x)))
    assert np.abs(y - wanted).max() <= allowed
    return 1e9 * seconds / len(x)


def _text(result, folder, suffix="c"):
    nw.save(result, folder / f"f.{suffix}")
    return (folder / f"f.{suffix}").read_text()


def _first_export(network, folder):
    """The same weights through the first release, from the project's history."""
    if not (folder / "src").exists():
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "src"])
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    np.savez(folder / "layers.npz", *(array for layer in network.layers for array in layer))
    script = (
        "import numpy, netwright as nw; a = list(numpy.load('layers.npz').values());"
        f"nw.save(nw.Network(list(zip(a[::2], a[1::2])), {network.activation.name!r}), 'f.c')"
    )
    settings = os.environ | {"PYTHONPATH": "src"}
    subprocess.run([sys.executable, "-c", script], cwd=folder, env=settings, check=True)
    return (folder / "f.c").read_text()


def _times(result, x, folder, batch_flags):
    """For one point at a time, now and in the first release; and for a batch."""
    network, allowed = result.network, 2 * result.problem.tol
    parts, real = network.activation.parts, np.finfo(network.dtype).bits == 32
    caller = CALLER.format(
        real="float" if real else "double",
        inputs=network.inputs * parts,
        outputs=network.outputs * parts,
    )
    ours, first = _text(result, folder), _first_export(network, folder)
    functions = [_library(folder, "-O2", text, caller).each for text in (ours, first)]
    functions.append(_library(folder, batch_flags, ours).f_eval_many)
    return [_nanoseconds(function, x, network(x), allowed) for function in functions]


def _cortex_m4(folder, text, entry, *flags):
    """Bytes of code and constants that the function pulls into a program."""
    if not shutil.which(CORTEX_M4.split()[0]):
        return "no compiler"
    (folder / "m4.c").write_text(text)
    link = f"-ffunction-sections -fdata-sections -nostartfiles -Wl,--gc-sections,-e,{entry} -lm"
    subprocess.run([*CORTEX_M4.split(), "m4.c", *flags, *link.split()], cwd=folder, check=True)
    sections = subprocess.check_output(["arm-none-eabi-size", "-A", "a.out"], cwd=folder, text=True)
    sizes = dict(line.split()[:2] for line in sections.splitlines() if line.startswith("."))
    return f"{sizes['.text']} + {int(sizes.get('.rodata', 0)) + int(sizes.get('.data', 0))}"


def one_variable(folder):
    headings = "units", "ns", "in a batch", "libm / ours", "first release / ours"
    table("float32 at 1e-4, gcc -O2", "target", *headings, "M4 code + data", "libm's")
    for target, ends, call in ONE_VARIABLE:
        result = nw.compile(target, {"x": ends}, tol=1e-4, dtype="float32")
        x, peer = oracle.draw({"x": ends}, POINTS).astype(np.float32), LIBM.format(call=call)
        ours, first, batch = _times(result, x, folder, "-O2")
        libm = _nanoseconds(_library(folder, "-O2", peer).each, x, result.network(x), 2e-4)
        sizes = (
            _cortex_m4(folder, _text(result, folder), "f_eval"),
            _cortex_m4(folder, peer, "each"),
        )
        row(f"`{target}`", result.network.units, ours, batch, libm / ours, first / ours, *sizes)


def several(folder):
    headings = "units", "ns a point", "first release / ours", "ns in a batch", "batch / kernel"
    table("Other networks: -O2, and batches with -O3 -march=native", "target", "kind", *headings)
    for target, domain, activation, tol, dtype in SEVERAL:
        result = nw.compile(target, domain, tol=tol, activation=activation, dtype=dtype)
        x = oracle.draw(domain, POINTS).astype(result.network.dtype)
        ours, first, batch = _times(result, x, folder, "-O3 -march=native")
        kernel, kind = 1e9 * best_time(result.network, x) / POINTS, f"{activation}, {dtype}"
        row(f"`{target}`", kind, result.network.units, ours, first / ours, batch, batch / kernel)


def integer_tables(folder):
    headings = "seconds", "bytes", "error, steps", "513 entries' error", "M4 code + data"
    table("16-bit tables, at all 65,536 codes", "target", "formats", *headings)
    codes = np.arange(-(2**15), 2**15 + 1)
    for target, source, result, truth in oracle.TABLES:
        seconds, built = timed(nw.tabulate, target, input=source, output=result)
        scales = [2.0 ** int(layout.split(".")[1]) for layout in (source, result)]
        least = -(2**15) if result[0] == "s" else 0
        wanted = np.clip(truth(codes / scales[0]) * scales[1], least, least + 2**16 - 1)
        usual = np.round(np.interp(codes, codes[::128], np.round(wanted[::128])))
        errors = np.abs(built(codes[:-1]) - wanted[:-1]).max(), np.abs(usual - wanted).max()
        size = _cortex_m4(folder, _text(built, folder), "f_eval")
        row(f"`{target}`", f"{source} to {result}", seconds, built.bytes, *errors, size)


def cmsis(folder):
    """From the source of Arm's CMSIS-DSP, in the folder that CMSIS_DSP names."""
    if not (root := os.environ.get("CMSIS_DSP")):
        return
    table("CMSIS-DSP", "function", "M4 code + data")
    tables = f"{root}/Source/CommonTables/arm_common_tables.c"
    flags = f"-I{root}/Include", f"-I{root}/PrivateInclude", "-D__GNUC_PYTHON__"  # no CMSIS-Core
    for name in ("arm_sin_f32", "arm_sin_q15"):
        text = f'#include "{root}/Source/FastMathFunctions/{name}.c"'
        row(name, _cortex_m4(folder, text, name, tables, *flags))


def main():
    warm_up()
    nw.tabulate("cos(x)", input="s1.8", output="s1.8")
    with tempfile.TemporaryDirectory() as folder:
        for part in (one_variable, several, integer_tables, cmsis):
            part(Path(folder))
