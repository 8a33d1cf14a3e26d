import importlib
import os
import subprocess
import sys

SUITES = ["complex", "sturdy", "one_variable", "feynman", "requests", "training", "fit", "signals"]
SUITES += ["inference", "deploy", "language_model", "files", "commands", "mutants", "soundness"]
THREADS = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]

names = sys.argv[1:] or SUITES
if not set(names) <= set(SUITES):
    sys.exit(f"The benchmarks are: {' '.join(SUITES)}")
os.environ |= dict.fromkeys(THREADS, "1")
if len(names) == 1:
    importlib.import_module(f"benchmarks.{names[0]}").main()
else:  # a process each, so that no suite warms another
    for name in names:
        subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)
