"""Runs a saved network on the real thing."""

import ctypes
import subprocess

import numpy as np
import onnxruntime
import torch

import netwright as nw


def network_of(result):
    return getattr(result, "network", result)


def as_pairs(result, points):
    dtype = network_of(result).layers[0][0].dtype
    return np.ascontiguousarray(points, dtype).view(np.finfo(dtype).dtype), dtype


def on_kernel(result, points, _folder):
    return network_of(result)(points)


def on_torch(result, points, _folder):
    pairs, dtype = as_pairs(result, points)
    return nw.to_torch(result)(torch.from_numpy(pairs.view(dtype))).detach().numpy()


def run_onnx(path, points):
    runtime = onnxruntime.InferenceSession(path)
    return runtime.run(None, {runtime.get_inputs()[0].name: points})[0]


def on_onnx(result, points, folder):
    pairs, dtype = as_pairs(result, points)
    nw.save(result, folder / "net.onnx")
    return run_onnx(folder / "net.onnx", pairs).view(dtype)


def build_c(result, folder):
    nw.save(result, folder / "net.c")
    library = folder / f"net{len(list(folder.glob('*.so')))}.so"
    flags = "-std=c99 -pedantic -Wall -Wextra -Werror -O1 -shared -fPIC"
    subprocess.run(["cc", *flags.split(), folder / "net.c", "-o", library, "-lm"], check=True)
    return ctypes.CDLL(library)


def on_c(result, points, folder):
    (pairs, dtype), library = as_pairs(result, points), build_c(result, folder)
    values = np.empty((len(points), len(network_of(result).layers[-1][1])), dtype)
    for x, y in zip(pairs, values, strict=True):
        library.net_eval(x.ctypes, y.ctypes)
    return values


BACKENDS = on_kernel, on_torch, on_onnx, on_c
