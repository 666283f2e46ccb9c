"""All that is tuned for each kind of device. No result depends on it, beyond rounding."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Literal, NamedTuple

import jax

type Kind = Literal["cpu", "gpu", "tpu"]


def device_kind() -> Kind:
    """That of this machine, unless LATENT_JAX_TUNING names one to tune for."""
    return os.environ.get("LATENT_JAX_TUNING") or jax.default_backend()  # type: ignore[return-value]


@dataclasses.dataclass(frozen=True)
class Table[Values]:
    """One part's values on each kind of device. Calling it gives those in force."""

    values: Mapping[Kind, Values]

    def __call__(self) -> Values:
        return self.values[device_kind()]


# The model's pass


WEIGHTS_AS_THEY_LIE = {"xla_gpu_dot_merger_threshold_mb": 0}
"""Compiler options. A GPU would join products that share an input, and copy their weights."""


class ModelPass(NamedTuple):
    """How a chunk of tokens goes through a model.

    Attributes:
        chunk_tokens: Tokens in a chunk, on each device.
        streamed_chunk_tokens: The same if weights are streamed. They are read once a chunk.
        lane_multiple: A lane's length is a multiple of this, so that few shapes compile.
        lanes: Lanes of a chunk on a lone device, each with a thread of its own.
        long_document: From about this length, those threads share a lane that has one.
        step_tokens: Tokens in a step of a lane, unless attention is fused.
        attention_tile: Queries and keys in a tile of that attention.
        long_attention_tile: The same in a lane that threads share.
        tiles_together: Whether all its tiles of queries advance at once, or one after another.
        attention_operands: Their dtype for a model in 16 bits. float16 has the bits of the
            TensorFloat-32 that a GPU would round them to, at twice its rate.
        few_rows: A product with no more rows than this has its small operand on the right.
        narrow_hidden: Whether the MLP's first products are written in the model's dtype.
    """

    chunk_tokens: int
    streamed_chunk_tokens: int
    lane_multiple: int
    lanes: int
    long_document: int
    step_tokens: int
    attention_tile: int
    long_attention_tile: int
    tiles_together: bool
    attention_operands: str
    few_rows: int
    narrow_hidden: bool


# A CPU wants tiles that stay in its cache, and a second lane for the cores that small steps leave
# idle. It repacks the right operand of each product. An accelerator wants few and large tiles.
_CPU_PASS = ModelPass(
    chunk_tokens=2**13,
    streamed_chunk_tokens=2**13,
    lane_multiple=1024,
    lanes=2,
    long_document=2048,
    step_tokens=256,
    attention_tile=64,
    long_attention_tile=128,
    tiles_together=False,
    attention_operands="float32",
    few_rows=128,
    narrow_hidden=False,
)
_ACCELERATOR_PASS = ModelPass(
    chunk_tokens=2**15,
    streamed_chunk_tokens=2**17,
    lane_multiple=8192,
    lanes=1,
    long_document=2048,
    step_tokens=8192,
    attention_tile=256,
    long_attention_tile=256,
    tiles_together=True,
    attention_operands="float32",
    few_rows=0,
    narrow_hidden=True,
)
_GPU_PASS = _ACCELERATOR_PASS._replace(attention_operands="float16")
MODEL_PASS = Table({"cpu": _CPU_PASS, "gpu": _GPU_PASS, "tpu": _ACCELERATOR_PASS})


# Geometry


class Geometry(NamedTuple):
    """How the statistics of layers are gathered.

    Attributes:
        memory_share: Of the memory that the weights leave, how much the statistics may take.
        tensor_cores: Whether a bfloat16 model's covariances come from bfloat16 products.
        float64: Whether the device has it. If not, the host's CPU adds up the sinks and Ω.
        spectra_on_device: Whether it finds eigenvalues. LAPACK need not find eigenvectors too.
    """

    memory_share: float
    tensor_cores: bool
    float64: bool
    spectra_on_device: bool


GEOMETRY = Table(
    {
        "cpu": Geometry(0.1, tensor_cores=False, float64=True, spectra_on_device=False),
        "gpu": Geometry(0.55, tensor_cores=True, float64=True, spectra_on_device=True),
        "tpu": Geometry(0.3, tensor_cores=True, float64=False, spectra_on_device=False),
    }
)


# Generation


class Decoding(NamedTuple):
    """How texts are generated.

    Attributes:
        tokens_per_call: New tokens in one compiled call. Rows are refilled between calls.
        prefill_tokens: Tokens of waiting prompts that each device runs at once.
        room: New tokens that a cache has room for at first. Each growth compiles again.
        size_step: A cache's length is a multiple of this, so that similar calls share a program.
        attention: `thin` suits a CPU's products of a few rows, and like `plain` reads the whole
            cache. `cudnn` stops at each row's length, and is `plain` where cuDNN cannot serve.
        compile_flops: The arithmetic that takes as long as compiling does. Finished rows are
            dropped from a batch when that would save more.
    """

    tokens_per_call: int
    prefill_tokens: int
    room: int
    size_step: int
    attention: Literal["thin", "plain", "cudnn"]
    compile_flops: float


DECODING = Table(
    {
        "cpu": Decoding(8, 2048, 256, 32, "thin", compile_flops=2e11),
        "gpu": Decoding(16, 8192, 1024, 256, "cudnn", compile_flops=float("inf")),
        "tpu": Decoding(16, 8192, 512, 128, "plain", compile_flops=float("inf")),
    }
)


# The crosscoder's step


class Step(NamedTuple):
    """How a batch is cut up, and when its code is listed. Sizes are those on one device."""

    micro_batch_tokens: int
    """The most in a micro-batch, each of which rewrites most rows of the gradient."""
    micro_batch_elements: int
    """The most tokens × layers × features in a micro-batch. Each takes one bit."""
    token_multiple: int
    """A micro-batch is padded to a multiple of this, which the kernels then need not do."""
    dense_elements: int
    """The most tokens × layers × features in a dense tile."""
    break_even: int
    """Lists are faster than dense products until about one feature in this many is active."""
    least_room: int
    """The entries that the shortest list holds for each token and layer."""
    packed_sort: bool
    """Whether one array of integers sorts much faster than keys with a payload do."""


STEP = Table(
    {
        "cpu": Step(2**12, 2**30, 1, 2**26, 32, 64, packed_sort=True),
        "gpu": Step(2**14, 2**32, 128, 2**28, 384, 32, packed_sort=False),
        "tpu": Step(2**13, 2**31, 512, 2**27, 384, 32, packed_sort=False),
    }
)


UNTIMED: Table[tuple[str, ...]] = Table(
    {"cpu": (), "gpu": ("attention", "decoding", "threshold", "sparse", "pair_counts"), "tpu": ()}
)
"""Operations whose Pallas or cuDNN version runs only on request, until it is timed against XLA."""


class Threshold(NamedTuple):
    """Thresholding in XLA."""

    tile_elements: int
    """The products that exist at a time: they stay in a CPU's cache, or keep a chip busy."""


THRESHOLD = Table({"cpu": Threshold(2**20), "gpu": Threshold(2**27), "tpu": Threshold(2**26)})


class Sparse(NamedTuple):
    """Sparse products in XLA."""

    segment: int
    """The entries of a row that are gathered in one pass."""
    tile_elements: int
    """Segments × width in each turn of the loop."""
    folds: int
    """Where XLA writes products out before it sums them, a row is first folded so many times."""


SPARSE = Table(
    {"cpu": Sparse(8, 2**17, 4), "gpu": Sparse(16, 2**26, 1), "tpu": Sparse(8, 2**24, 1)}
)


# Feeding the crosscoder, and applying it


class Feeding(NamedTuple):
    """How activations reach a crosscoder.

    Attributes:
        readers: Threads that each read a part of a batch and send it to the devices.
        chunk_tokens: Tokens that a trained crosscoder is applied to at once.
        block_features: Features that it is applied with at once, on each device.
        batches_in_a_part: Batches of a model's own text that are written, and saved, together.
    """

    readers: int
    chunk_tokens: int
    block_features: int
    batches_in_a_part: int


# A CPU's cores are busy with the step. One thread cannot copy as fast as an accelerator trains.
_ACCELERATOR_FEEDING = Feeding(
    readers=8, chunk_tokens=8192, block_features=2048, batches_in_a_part=16
)
FEEDING = Table(
    {
        "cpu": Feeding(readers=1, chunk_tokens=2048, block_features=256, batches_in_a_part=4),
        "gpu": _ACCELERATOR_FEEDING,
        "tpu": _ACCELERATOR_FEEDING,
    }
)


# Counting rules


class CountTiling(NamedTuple):
    """The block of work in one call of `pair_counts`.

    Attributes:
        rows: First premises in a tile.
        columns: Second premises in a tile.
        conclusions: Conclusions in a group, which are counted side by side.
        documents: Documents in a slab. The Pallas versions take 32, the bits of a word.
        least_slabs: A schedule is padded to this many, so that small ones share a program.
        narrow: Whether rare conclusions are counted apart in 8 bits. A slab's count must fit them.
        words: The most words that a tile's packed premises may take, or 0 if none are packed.
        threads: Tiles in flight on a host, at least.
        queued: Tiles in flight on each device, at least.
        shift: Tiles that one host counts and saves together.
    """

    rows: int
    columns: int
    conclusions: int
    documents: int
    least_slabs: int = 128
    narrow: bool = False
    words: int = 0
    threads: int = 1
    queued: int = 3
    shift: int = 16


COUNT_XLA = Table(
    {
        # A block of counts fits a core's level-2 cache, and XLA vectorises sums of up to 32 terms.
        "cpu": CountTiling(
            rows=64,
            columns=128,
            conclusions=32,
            documents=32,
            least_slabs=1024,
            narrow=True,
            threads=min(32, os.cpu_count() or 1),
            queued=1,
            shift=64,
        ),
        "gpu": CountTiling(rows=256, columns=256, conclusions=128, documents=128),
        "tpu": CountTiling(rows=256, columns=256, conclusions=64, documents=128),
    }
)
COUNT_PALLAS = Table(
    {
        "gpu": CountTiling(rows=512, columns=512, conclusions=256, documents=32, words=2**28),
        "tpu": CountTiling(rows=256, columns=256, conclusions=16, documents=32, words=2**27),
    }
)


# The times of a dry run


class Work(NamedTuple):
    """Amounts of each kind of work: those of a stage, or those that are done in a second.

    To correct a rate, divide the amount that a dry run prints by the seconds that it really took.
    """

    model_operations: float = 0
    """In the model's products. A multiplication and an addition count as two."""
    decoding_bytes: float = 0
    """Of the weights and the cache, which generation reads for each token."""
    decoding_blocks: float = 0
    """Blocks that generation runs one after another, however little each has to do."""
    covariance_operations: float = 0
    encoder_operations: float = 0
    """In the crosscoder's dense product."""
    table_bytes: float = 0
    """Of the crosscoder's weights, which sparse products gather and the optimiser passes over."""
    counts: float = 0
    """Candidate rules that are counted and binned."""
    host_operations: float = 0
    """In spectra and analyses."""
    host_features: float = 0
    """Features whose spans, descriptions or thresholds the host works out one by one."""
    disk_bytes: float = 0
    compilations: float = 0
    """Stages that compile their programs, or the equivalent."""


class Rates(NamedTuple):
    """What one device does in a second, or one core of a CPU."""

    hardware: str
    per_second: Work


_HOST_RATES = {"host_operations": 4e10, "host_features": 1500, "disk_bytes": 1e9}

RATES = Table(
    {
        "cpu": Rates(
            "an EPYC core with AVX2",
            Work(
                model_operations=9e10,
                decoding_bytes=1e10,
                decoding_blocks=2e4,
                covariance_operations=9e10,
                encoder_operations=9e10,
                table_bytes=1e10,
                counts=6e8,
                compilations=1,
                **_HOST_RATES,
            ),
        ),
        "gpu": Rates(
            "an H100 in bfloat16 (from its data sheet, not yet measured)",
            Work(
                model_operations=4.5e14,
                decoding_bytes=2e12,
                decoding_blocks=2e4,
                covariance_operations=1e14,
                encoder_operations=5.5e14,
                table_bytes=2e12,
                counts=2e10,
                compilations=0.1,
                **_HOST_RATES,
            ),
        ),
        "tpu": Rates(
            "a TPU v5e (from its data sheet, not yet measured)",
            Work(
                model_operations=1e14,
                decoding_bytes=4e11,
                decoding_blocks=2e4,
                covariance_operations=2e13,
                encoder_operations=1e14,
                table_bytes=4e11,
                counts=1e10,
                compilations=0.1,
                **_HOST_RATES,
            ),
        ),
    }
)

SLOWER_GPUS = {"A100": (0.32, 0.6), "T4": (0.008, 0.1)}
"""Shares of an H100's operations and of its bytes, by their data sheets. A T4 runs in float32."""
