"""The contenders for the geometry job: from text to Ω and the spectrum of every layer."""

import functools
import json
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

MAX_LENGTH = 1024
USUAL_BATCH = 16


class Job(NamedTuple):
    model: str
    dtype: str
    texts: list[str]


def measure(name: str, job: Job, runs: int = 1) -> dict[str, Any]:
    """Runs one of `CONTENDERS`. Call it in a process of its own.

    Returns:
        The `seconds` of the first run, with loading, tokenising and compiling but no imports. Of
        the last run, the `warm_seconds` and the `profile` for `agree`. Ours and the best peer add
        the `pass_seconds`, without tokenising and spectra: ours still reads its weights in them.
        Ours adds the `tokens`, and the `flop` of the weight products and covariances, which over
        the matmul rate give the floor.
    """
    results = [CONTENDERS[name](job) for _ in range(runs)]
    return results[-1] | {"seconds": results[0]["seconds"], "warm_seconds": results[-1]["seconds"]}


def agree(profile: list[list[float]], expected: list[list[float]], dtype: str) -> bool:
    """In mean Ω and effective rank. transformers' last hidden state is after the final norm."""
    tolerance = 1e-3 if dtype == "float32" else 0.1
    return np.allclose(np.array(profile)[:, :-1], np.array(expected)[:, :-1], tolerance, 0)


def ours(job: Job, stream_layers: bool = False) -> dict[str, Any]:
    from transformers import AutoConfig, PreTrainedTokenizerFast  # noqa: F401 (not timed)

    from latent_jax.config import load_config
    from latent_jax.pipeline import residuals
    from latent_jax.pipeline.inputs.context import Context
    from latent_jax.pipeline.plan import Plan
    from latent_jax.pipeline.stages.geometry import statistics
    from latent_jax.pipeline.store.folder import RunFolder

    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder) / "corpus.jsonl"
        corpus.write_text("".join(json.dumps({"text": text}) + "\n" for text in job.texts))
        model = {"name": job.model, "dtype": job.dtype, "stream_layers": stream_layers}
        data = {"path": corpus, "max_length": MAX_LENGTH}
        config = load_config(overrides={"model": model, "data": data})
        start = time.perf_counter()  # The stage alone, as the peers write no report.
        work = Plan(config, Context(RunFolder(folder))).job(statistics)
        loaded = work.arguments["model"].loaded
        consumer = work.run()
        documents = work.arguments["text"].documents
        pass_start = time.perf_counter()
        residuals.run_model(loaded, documents, [consumer], config.save_every_seconds)
        pass_seconds = time.perf_counter() - pass_start
        result = consumer.finish()["all"]
        seconds = time.perf_counter() - start
    a = loaded.architecture
    in_blocks = loaded.num_parameters - (2 - a.tied_head) * a.vocabulary * a.width
    return {
        "seconds": seconds,
        "pass_seconds": pass_seconds,
        "tokens": result["tokens"][0],
        "flop": result["tokens"][0] * (2 * in_blocks + (a.blocks + 1) * a.width**2),
        "profile": [result["omega_mean"], result["effective_rank"]],
    }


def usual(job: Job) -> dict[str, Any]:
    """Padded batches through the whole model, with every hidden state kept until the end."""
    import torch
    from transformers import AutoModelForCausalLM

    start, (model, tokenize) = _load(AutoModelForCausalLM, job)
    layers: list[list[torch.Tensor]] = [[] for _ in range(model.config.num_hidden_layers + 1)]
    first = []
    for index in range(0, len(job.texts), USUAL_BATCH):
        texts = job.texts[index : index + USUAL_BATCH]
        batch = tokenize(texts, padding=True, return_tensors="pt").to(model.device)
        real = batch.attention_mask.bool()
        first.append((real.cumsum(1) == 1)[real])
        for kept, h in zip(
            layers, model(**batch, output_hidden_states=True).hidden_states, strict=True
        ):
            kept.append(h[real].cpu())

    profile = []
    for kept in layers:
        h = torch.cat(kept).to(model.device).float()
        norms = h.norm(dim=1)
        ordinary = ~torch.cat(first) & (norms <= 5 * norms[:8192].median())
        for x in h[ordinary], h:
            omega = 1 - x.abs().mean(1) / x.square().mean(1).sqrt()
            figures = omega.mean().item(), _effective_rank(torch.cov(x.T))
        profile.append(figures)
    return {"seconds": time.perf_counter() - start, "profile": np.transpose(profile).tolist()}


def best(job: Job) -> dict[str, Any]:
    """Hooks, no head, batches sorted by length with no mask, and streamed moments.

    On a GPU its covariances are TensorFloat-32 products, which are faster and rougher than ours.
    """
    import torch
    from transformers import AutoModel

    torch.backends.cuda.matmul.allow_tf32 = job.dtype != "float32"
    start, (model, tokenize) = _load(AutoModel, job)
    documents = sorted(tokenize(job.texts).input_ids, key=len, reverse=True)
    layers = len(model.layers) + 1
    width = model.config.hidden_size
    # Sums for ordinary tokens and for sinks, about the mean of the first batch.
    zeros = functools.partial(torch.zeros, dtype=torch.float64, device=model.device)
    scatter = zeros(layers, 2, width, width)
    total = zeros(layers, 2, width)
    omegas = zeros(layers, 2, 3)
    origins: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def add(layer: int, h: torch.Tensor) -> None:
        h = h.flatten(0, 1).float()
        norms = h.norm(dim=1)
        if layer not in origins:
            origins[layer] = h[later].mean(0), norms[real].median()
        origin, median = origins[layer]
        omega = 1 - h.norm(1, dim=1) / norms / width**0.5
        ordinary = later & (norms <= 5 * median)
        sinks = real & ~ordinary
        rows = [(h - origin).mul_(ordinary[:, None]), (h[sinks] - origin).double()]
        powers = torch.stack([torch.ones_like(omega), omega, omega * omega], 1)
        for index, (x, keep) in enumerate(zip(rows, [ordinary, sinks], strict=True)):
            scatter[layer, index] += x.T @ x
            total[layer, index] += x.sum(0)
            omegas[layer, index] += powers.where(keep[:, None], 0).sum(0)

    model.layers[0].register_forward_pre_hook(lambda _, inputs: add(0, inputs[0]))
    for layer, block in enumerate(model.layers, 1):
        block.register_forward_hook(lambda _, __, h, layer=layer: add(layer, h))
    pass_start = time.perf_counter()
    while documents:
        rows = max(1, (32_768 if model.device.type == "cuda" else 1536) // len(documents[0]))
        batch = [torch.tensor(ids) for ids in documents[:rows]]
        documents = documents[rows:]
        ids = torch.nn.utils.rnn.pad_sequence(batch, True, -1).to(model.device)
        real = (ids >= 0).flatten()
        later = real & (torch.arange(ids.numel(), device=model.device) % ids.shape[1] > 0)
        model(ids.clamp(min=0), use_cache=False)  # No token can see the padding on its right.
    total.sum().item()  # Waits for the device.
    pass_seconds = time.perf_counter() - pass_start

    profile = []
    for sums in zip(scatter, total, omegas, strict=True):
        for sets in 1, 2:
            squares, sum_, (count, omega, _) = (x[:sets].sum(0) for x in sums)
            rank = _effective_rank((squares - sum_.outer(sum_) / count) / (count - 1))
        profile.append(((omega / count).item(), rank))
    return {
        "seconds": time.perf_counter() - start,
        "pass_seconds": pass_seconds,
        "profile": np.transpose(profile).tolist(),
    }


def _load(kind: Any, job: Job) -> tuple[float, tuple[Any, Any]]:
    """The time at which the clock starts, the model and its tokenizer."""
    import torch
    from transformers import LlamaModel, PreTrainedTokenizerFast  # noqa: F401 (not timed)

    start = time.perf_counter()
    torch.set_grad_enabled(False)
    tokenizer = PreTrainedTokenizerFast.from_pretrained(job.model)
    tokenizer.pad_token_id = 0
    tokenizer.padding_side = "right"
    model = kind.from_pretrained(job.model, dtype=job.dtype, attn_implementation="sdpa")
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    return start, (model, functools.partial(tokenizer, truncation=True, max_length=MAX_LENGTH))


def _effective_rank(covariance: Any) -> float:
    import torch

    spectrum = torch.linalg.eigvalsh(covariance.double()).clamp(min=0)
    return torch.special.entr(spectrum / spectrum.sum()).sum().exp().item()


CONTENDERS = {
    "ours": ours,
    "streamed": functools.partial(ours, stream_layers=True),
    "best": best,
    "usual": usual,
}
