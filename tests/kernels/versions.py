"""Reaches the versions and the tunings of kernels that this machine would not choose."""

import functools
import importlib

import jax
import pytest
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from latent_kernels import backends, tuning


def version(operation, backend, name):
    """The function on real hardware if it is here, and interpreted otherwise."""
    function = getattr(importlib.import_module(f"{operation.__name__}.{backend}"), name)
    if backend in ("xla", backends.native_backend()):
        return function
    if backend == "tpu":
        return functools.partial(function, interpret=pltpu.InterpretParams())
    if not hasattr(plgpu, "InterpretGPUParams"):
        pytest.skip("this release of jax cannot interpret Mosaic GPU")
    return functools.partial(function, interpret=plgpu.InterpretGPUParams())


def assert_lowers(function, shapes, platform):
    checks = [jax.export.DisabledSafetyCheck.custom_call("mosaic_gpu_v2")]
    exported = jax.export.export(function, platforms=[platform], disabled_checks=checks)
    assert "custom_call" in exported(*shapes).mlir_module()


def retune(monkeypatch, table, **changes):
    monkeypatch.setitem(table.values, tuning.device_kind(), table()._replace(**changes))
