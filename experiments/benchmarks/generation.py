"""Times batched generation against transformers' `generate`.

    python experiments/benchmarks/generation.py [--data=gsm8k.jsonl] [--batches=4] [--json]

Both continue the same chat prompts for a fixed number of tokens, in batches sorted by length.
Compiling is timed; loading is not.
"""

import itertools
import time
from typing import Any, NamedTuple

import harness
import numpy as np
from absl import flags

from latent_jax.text.corpus import builtin_corpus, read_corpus

_MODEL = flags.DEFINE_string("model", "HuggingFaceTB/SmolLM2-135M-Instruct", "With a template.")
_DTYPE = flags.DEFINE_enum("dtype", "float32", ["float32", "bfloat16"], "For both contenders.")
_DATA = flags.DEFINE_string("data", None, "A corpus, whose first lines are the questions.")
_BATCH = flags.DEFINE_integer("batch", 32, "Prompts in a batch.", 1)
_BATCHES = flags.DEFINE_integer("batches", 2, "How many.", 1)
_NEW_TOKENS = flags.DEFINE_integer("new_tokens", 128, "For each prompt.", 1)
_TEMPERATURE = flags.DEFINE_float("temperature", 0, "0 is greedy. Otherwise top-p is 0.9.", 0)


class Job(NamedTuple):
    model: str
    dtype: str
    questions: list[str]
    batch: int
    new_tokens: int
    temperature: float


def ours(job: Job) -> dict[str, Any]:
    import latent_jax as lj

    model = lj.load_model(job.model, job.dtype)
    prompts = [model.tokenizer.encode_chat([{"role": "user", "content": q}]) for q in job.questions]
    _ = (
        model.weights.embedding,
        model.weights.head,
        *model.weights.blocks(0, model.architecture.blocks),
    )
    options = {"temperature": job.temperature, "top_p": 0.9, "batch_size": job.batch}
    start = time.perf_counter()
    texts = model.generate(prompts, job.new_tokens, stop_ids=(), **options)
    return {"seconds": time.perf_counter() - start, "prompts": prompts, "texts": texts}


def theirs(job: Job, prompts: list[list[int]]) -> dict[str, Any]:
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(job.model, dtype=job.dtype)
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    model.generation_config.eos_token_id = None
    sampling = {"do_sample": True, "temperature": job.temperature, "top_p": 0.9, "top_k": 0}
    options = {"max_new_tokens": job.new_tokens, **(sampling if job.temperature else {})}
    order = np.argsort([len(prompt) for prompt in prompts]).tolist()
    texts = {}
    start = time.perf_counter()
    for first in range(0, len(order), job.batch):
        batch = order[first : first + job.batch]
        rows = [torch.tensor(prompts[index]) for index in batch]
        ids = torch.nn.utils.rnn.pad_sequence(rows, True, -1, "left").to(model.device)
        output = model.generate(ids.clamp(min=0), attention_mask=(ids >= 0).long(), **options)
        texts |= zip(batch, output[:, ids.shape[1] :].tolist(), strict=True)
    return {"seconds": time.perf_counter() - start, "texts": [texts[i] for i in sorted(texts)]}


def benchmark() -> dict[str, Any]:
    count = _BATCH.value * _BATCHES.value
    corpus = read_corpus(_DATA.value, (), count) if _DATA.value else builtin_corpus(count)
    questions = [document.splitlines()[0] for document in corpus.documents]
    sizes = _BATCH.value, _NEW_TOKENS.value, _TEMPERATURE.value
    job = Job(_MODEL.value, _DTYPE.value, questions, *sizes)
    results = {"ours": harness.alone(ours, job)}
    results["transformers"] = harness.alone(theirs, job, results["ours"].pop("prompts"))
    texts = [found.pop("texts") for found in results.values()]
    for (name, found), text in zip(results.items(), texts, strict=True):
        found["tokens_per_second"] = sum(map(len, text)) / found["seconds"]
        print(f"{name:13}{found['seconds']:7.1f} s {found['tokens_per_second']:7.0f} new tokens/s")
    same = sum(itertools.starmap(list.__eq__, zip(*texts, strict=True)))
    speedup = results["transformers"]["seconds"] / results["ours"]["seconds"]
    print(f"{speedup:.2f}× transformers. {same} of {len(questions)} texts are the same.")
    return results | {"same_texts": same, "speedup": speedup}


if __name__ == "__main__":
    harness.run(benchmark)
