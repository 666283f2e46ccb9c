"""Times batched generation against transformers' `generate`, and against its floor.

    python experiments/benchmarks/generation.py [--data=gsm8k.jsonl] [--mixed] [--json]
    python experiments/benchmarks/generation.py --model=DIR --dtype=bfloat16 --nochat --batch=256 \
        --warm --peers=eager,compiled

All continue the same prompts, transformers in batches sorted by length. `compiled` is `generate`
with a static cache, which transformers compiles on a GPU. Loading is never timed, and compiling is
unless `--warm` is given. `random_model.py` writes a model of a real shape.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import harness
import numpy as np
from absl import flags

Result = dict[str, Any]
Texts = list[list[int]]

PEERS = ["eager", "compiled"]
_TOP_P = 0.9


class Job(NamedTuple):
    """Texts end at one of `stop_ids`. If `warm`, a second run is timed."""

    model: str
    dtype: str
    prompts: Texts
    batch: int
    new_tokens: int
    temperature: float = 0
    stop_ids: tuple[int, ...] = ()
    warm: bool = False


def measure(contender: str, job: Job) -> Result:
    """Times `ours` or one of `PEERS`. Call it in a process of its own, with `harness.alone`."""
    return _ours(job) if contender == "ours" else _transformers(job, contender == "compiled")


def _timed(job: Job, write: Callable[[], Texts]) -> Result:
    runs = []
    seconds = [harness.timed(lambda: runs.append(write())) for _ in range(1 + job.warm)]
    return {
        "seconds": seconds[-1],
        "first_seconds": seconds[0],
        "tokens_per_second": sum(map(len, runs[-1])) / seconds[-1],
        "texts": runs[-1],
    }


def _ours(job: Job) -> Result:
    import latent_jax as lj

    model = lj.load_model(job.model, job.dtype)
    weights = model.weights
    _ = (weights.embedding, weights.head, *weights.blocks(0, model.architecture.blocks))
    options = {"temperature": job.temperature, "top_p": _TOP_P, "stop_ids": job.stop_ids}
    write = functools.partial(
        model.generate, job.prompts, job.new_tokens, batch_size=job.batch, **options
    )
    result = _timed(job, write) | harness.matmul_peak(job.dtype)
    return result | {"floor_seconds": _floor(job, model, result["texts"], result["flops"])}


def _floor(job: Job, model: Any, texts: Texts, flops: float) -> float:
    """Prompts cost their products. New tokens cost those, or else the bytes that they read.

    Those are the weights, once for a full batch, and the part of the cache that is in use.
    """
    import jax.numpy as jnp

    array = jnp.ones((2**13, 2**15))
    seconds = harness.fastest(lambda: array.sum(1).block_until_ready())
    bandwidth = array.nbytes / seconds

    architecture = model.architecture
    prompts = np.array(list(map(len, job.prompts)))
    written = np.array(list(map(len, texts)))
    cached = (written * (prompts + written / 2)).sum()
    per_token = 2 * architecture.blocks * architecture.kv_heads * architecture.head_size
    numbers = model.num_parameters * written.sum() / job.batch + per_token * cached
    reading = numbers * model.dtype.itemsize / bandwidth
    in_blocks = model.num_parameters - architecture.vocabulary * architecture.width
    prefill = 2 * in_blocks * prompts.sum() / flops
    return float(prefill + max(reading, 2 * model.num_parameters * written.sum() / flops))


def _transformers(job: Job, compiled: bool) -> Result:
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(job.model, dtype=job.dtype)
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    model.generation_config.eos_token_id = list(job.stop_ids) or None
    options = {"max_new_tokens": job.new_tokens, "do_sample": False, "pad_token_id": 0}
    if job.temperature:
        options |= {"do_sample": True, "temperature": job.temperature, "top_p": _TOP_P, "top_k": 0}
    if compiled:
        options["cache_implementation"] = "static"
    order = np.argsort([len(prompt) for prompt in job.prompts]).tolist()

    def write() -> Texts:
        texts = {}
        # The longest go first, so that one static cache serves all, and compiles once.
        for batch in itertools.batched(reversed(order), job.batch):
            rows = [torch.tensor(job.prompts[index]) for index in batch]
            ids = torch.nn.utils.rnn.pad_sequence(rows, True, -1, "left").to(model.device)
            output = model.generate(ids.clamp(min=0), attention_mask=(ids >= 0).long(), **options)
            for index, text in zip(batch, output[:, ids.shape[1] :].tolist(), strict=True):
                texts[index] = list(itertools.takewhile(lambda t: t not in job.stop_ids, text))
        return [texts[index] for index in sorted(texts)]

    result = _timed(job, write)
    size = 2048 if model.device.type == "cpu" else 8192
    x = torch.randn(size, size, dtype=model.dtype, device=model.device)
    seconds = harness.fastest(lambda: (x @ x.T)[0, 0].item())
    return result | {"flops": 2 * size**3 / seconds}


def _encode(name: str, data: str | None, count: int, chat: bool) -> Result:
    from latent_jax.models.checkpoint import open_checkpoint
    from latent_jax.text.corpus import builtin_corpus, read_corpus

    checkpoint = open_checkpoint(name, None)
    tokenizer = checkpoint.load_tokenizer()
    corpus = read_corpus(data, (), count) if data else builtin_corpus(count)
    questions = [document.splitlines()[0] for document in corpus.documents]
    if chat:
        prompts = [tokenizer.encode_chat([{"role": "user", "content": q}]) for q in questions]
    else:
        prompts = list(map(tokenizer.encode, questions))
    return {"prompts": prompts, "stop_ids": tuple(checkpoint.stop_ids)}


def benchmark() -> Result:
    given = flags.FLAGS
    count = given.batch * given.batches
    encoded = harness.alone(_encode, given.model, given.data, count, given.chat)
    job = Job(
        given.model,
        given.dtype,
        encoded["prompts"],
        given.batch,
        given.new_tokens,
        given.temperature,
        encoded["stop_ids"] if given.mixed else (),
        given.warm,
    )
    results: Result = {}
    texts = {}
    for name in "ours", *given.peers:
        found = results[name] = harness.alone(measure, name, job)
        texts[name] = found.pop("texts")
        found["same_texts"] = sum(map(list.__eq__, texts["ours"], texts[name]))
        print(
            f"{name:9}{found['seconds']:7.2f} s {found['tokens_per_second']:7.0f} new tokens/s, "
            f"{found['same_texts']} of {len(job.prompts)} texts as ours, "
            f"matmul at {found['flops'] / 1e9:.0f} GFLOP/s",
            flush=True,
        )
    ours = results["ours"]
    print(f"The floor is {ours['floor_seconds']:.2f} s.")
    if given.peers:
        best = max(results[name]["tokens_per_second"] for name in given.peers)
        results["speedup"] = ours["tokens_per_second"] / best
        print(f"{results['speedup']:.2f}× the best of transformers.")
    return results


if __name__ == "__main__":
    flags.DEFINE_string("model", "HuggingFaceTB/SmolLM2-135M-Instruct", "A Hub id or a folder.")
    flags.DEFINE_bool("chat", True, "Put the questions in the model's chat template.")
    flags.DEFINE_enum("dtype", "float32", ["float32", "bfloat16"], "For every contender.")
    flags.DEFINE_string("data", None, "A corpus, whose first lines are the questions.")
    flags.DEFINE_integer("batch", 32, "Prompts in a batch.", 1)
    flags.DEFINE_integer("batches", 2, "How many.", 1)
    flags.DEFINE_integer("new_tokens", 128, "The most for each prompt.", 1)
    flags.DEFINE_float("temperature", 0, "0 is greedy. Otherwise top-p is 0.9.", 0)
    flags.DEFINE_bool("mixed", False, "Texts end at the model's stop token, so lengths differ.")
    flags.DEFINE_bool("warm", False, "Time a second run, which leaves compiling out.")
    flags.DEFINE_list("peers", "eager", f"Any of {', '.join(PEERS)}.")
    flags.register_validator("peers", lambda names: set(names) <= set(PEERS), "unknown peer")
    harness.run(benchmark)
