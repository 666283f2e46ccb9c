"""Runs the library's own host code against arrays that have a shape and a place, but no values.

Each program that it calls is compiled and not run. Python frees a stand-in when it would free the
real array, so the memory in use is known at every call: what is alive, and what the compiler says
that the program adds.
"""

import contextlib
import dataclasses
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.sharding import NamedSharding, Sharding

from latent_jax import devices as machine
from latent_kernels import backends

_WORTH_COMPILING = 2**20  # Bytes that a program reads and writes
# Autotuning needs a device. Optimising machine code changes neither the HLO nor the memory.
_OPTIONS = {
    "xla_gpu_autotune_level": 0,
    "xla_backend_optimization_level": 0,
    "xla_gpu_disable_gpuasm_optimizations": True,
}


@dataclasses.dataclass
class Program:
    """A compiled program. Bytes are those of one device.

    Attributes:
        arguments: The shape of each, whole and on a device.
        added: Its scratch memory, and those outputs that take no argument's place.
        peak: The most memory that was in use during any call.
    """

    name: str
    arguments: list[tuple[tuple[int, ...], tuple[int, ...]]]
    hlo: str
    output_shardings: Sequence[Sharding]
    added: int
    peak: int = 0


class StandIn(jax.core.Tracer):
    """An array on the devices. A sharding of None means that it may still go anywhere."""

    is_fully_addressable = True

    def __init__(self, trace: "Rehearsal", aval: Any, sharding: Sharding | None) -> None:
        super().__init__(trace, aval)
        self._sharding = sharding
        self.device_shape = sharding.shard_shape(aval.shape) if sharding else aval.shape
        self.device_bytes = math.prod(self.device_shape) * aval.dtype.itemsize
        trace.alive[id(self)] = self

    @property
    def sharding(self) -> Sharding | None:
        return self._sharding

    def block_until_ready(self) -> "StandIn":
        return self

    def copy_to_host_async(self) -> None:
        pass

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        value = self._trace.integer if jnp.issubdtype(self.dtype, jnp.integer) else 1
        return np.broadcast_to(np.array(value).astype(dtype or self.dtype), self.shape)

    def __int__(self) -> int:
        return int(np.asarray(self))


class Rehearsal(jax.core.Trace):
    """While it is `running`, JAX has these devices.

    Attributes:
        integer: What the host finds in any array of integers. Other arrays hold 1 or True.
        called: The programs that have been called since it was last cleared.
    """

    def __init__(self, devices: list[jax.Device], usable_bytes: int) -> None:
        super().__init__()
        self._devices = devices
        self._usable_bytes = usable_bytes
        self._programs: dict[Any, Program] = {}
        self.alive = weakref.WeakValueDictionary[int, StandIn]()
        self.integer = 1
        self.called: dict[int, Program] = {}

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        zeros = jnp.zeros
        attention = jax.nn.dot_product_attention

        def attention_in_xla(*arrays: Any, **options: Any) -> Any:
            """cuDNN plans nothing without a driver. XLA's form takes more memory, if anything."""
            return attention(*arrays, **options | {"implementation": "xla"})

        def placed_zeros(shape: Any, dtype: Any = None, *, device: Any = None, **more: Any) -> Any:
            array = zeros(shape, dtype, **more)
            return jax.device_put(array, device) if device else array

        def from_callback(shape: tuple[int, ...], sharding: Sharding, read: Callable) -> StandIn:
            dtype = jax.dtypes.canonicalize_dtype(read((slice(1),) * len(shape)).dtype)
            return StandIn(self, jax.core.ShapedArray(shape, dtype), sharding)

        # A Pallas kernel cannot be run, so it is taken to pass the check of its first use.
        unchecked = mock.MagicMock()
        unchecked().__enter__().submit().exception.return_value = None
        replacements = [
            (jax, "devices", lambda: self._devices),
            (jax, "local_devices", lambda: self._devices),
            (jax, "device_count", lambda: len(self._devices)),
            (jax, "local_device_count", lambda: len(self._devices)),
            (jax, "default_backend", lambda: "gpu"),
            (jax, "device_get", lambda tree: jax.tree.map(np.asarray, tree)),
            (jax, "make_array_from_callback", from_callback),
            (jax.nn, "dot_product_attention", attention_in_xla),
            (jnp, "zeros", placed_zeros),
            (ThreadPoolExecutor, "submit", _run_at_once),  # Other threads are outside a trace.
            (backends, "ThreadPoolExecutor", unchecked),
            (machine, "device_memory", lambda: self._usable_bytes),
        ]
        with contextlib.ExitStack() as stack:
            for replacement in replacements:
                stack.enter_context(mock.patch.object(*replacement))
            stack.enter_context(core.set_current_trace(self))
            yield

    def bytes_in_use(self) -> int:
        return sum(array.device_bytes for array in self.alive.values())

    def stage_value(self, value: Any) -> StandIn:
        return value if isinstance(value, StandIn) else StandIn(self, jax.typeof(value), None)

    def process_primitive(self, primitive: core.Primitive, args: Any, params: Any, /) -> Any:
        args = [self.stage_value(arg) for arg in args]
        if primitive is core.primitives.device_put_p:
            return [self._put(*pair) for pair in zip(args, params["devices"], strict=True)]
        with jax.core.eval_context():
            if primitive is core.primitives.jit_p:
                return self._call(args, **params)
            avals, _ = primitive.abstract_eval(*(arg.aval for arg in args), **params)
        if primitive.multiple_results:
            return [self._beside(args, aval) for aval in avals]
        return self._beside(args, avals)

    def _put(self, array: StandIn, place: Any) -> StandIn:
        if isinstance(place, jax.Device):
            place = jax.sharding.make_single_device_sharding(place)
        if place is None or (array.sharding and array.sharding.is_equivalent_to(place, array.ndim)):
            return array
        return StandIn(self, array.aval, place)

    def _beside(self, args: list[StandIn], aval: Any) -> StandIn:
        """The result of a small step is laid out like an argument of its shape, or is copied."""
        placed = [arg for arg in args if isinstance(arg.sharding, NamedSharding)]
        alike = [arg.sharding for arg in placed if arg.shape == aval.shape]
        copied = [NamedSharding(arg.sharding.mesh, jax.P()) for arg in placed]
        return StandIn(self, aval, [*alike, *copied, None][0])

    def _call(self, args: list[StandIn], jaxpr: Any, **options: Any) -> list[StandIn]:
        avals = [*jaxpr.in_avals, *jaxpr.out_avals]
        if sum(aval.size * aval.dtype.itemsize for aval in avals) < _WORTH_COMPILING:
            return [self._beside(args, aval) for aval in jaxpr.out_avals]
        key = jaxpr, *(arg.sharding for arg in args)
        if key not in self._programs:
            self._programs[key] = self._compile(args, jaxpr, **options)
        program = self._programs[key]
        if id(program) not in self.called:
            program.peak = 0
        self.called[id(program)] = program
        program.peak = max(program.peak, self.bytes_in_use() + program.added)
        for arg, donated in zip(args, options["donated_invars"], strict=True):
            if donated:
                self.alive.pop(id(arg))
        outputs = zip(jaxpr.out_avals, program.output_shardings, strict=True)
        return [StandIn(self, aval, sharding) for aval, sharding in outputs]

    def _compile(
        self,
        args: list[StandIn],
        jaxpr: Any,
        name: str,
        donated_invars: Sequence[bool],
        out_shardings: Sequence[Any],
        keep_unused: bool,
        compiler_options_kvs: Sequence[tuple[str, Any]],
        **_: Any,
    ) -> Program:
        function = jax.jit(
            core.jaxpr_as_fun(jaxpr),
            donate_argnums=np.flatnonzero(donated_invars).tolist(),
            out_shardings=[own if isinstance(own, Sharding) else None for own in out_shardings],
            keep_unused=keep_unused,
        )
        shapes = [jax.ShapeDtypeStruct(arg.shape, arg.dtype, sharding=arg.sharding) for arg in args]
        with jax.default_device(self._devices[0]):
            lowered = function.lower(*shapes)
        compiled = lowered.compile(_OPTIONS | dict(compiler_options_kvs))
        memory = compiled.memory_analysis()
        new_outputs = memory.output_size_in_bytes - memory.alias_size_in_bytes
        return Program(
            name=name,
            arguments=[(arg.shape, arg.device_shape) for arg in args],
            hlo=compiled.as_text(),
            output_shardings=compiled.output_shardings,
            added=memory.temp_size_in_bytes + new_outputs,
        )


def _run_at_once(
    _: ThreadPoolExecutor, function: Callable, /, *args: Any, **options: Any
) -> Future:
    future: Future = Future()
    future.set_result(function(*args, **options))
    return future
