"""A dry run: the memory, disk and oracle requests of a config, without a model's weights."""

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from latent_jax import devices
from latent_jax.config import check_config
from latent_jax.errors import InputError
from latent_jax.models import Architecture
from latent_jax.models.checkpoint import preview_checkpoint
from latent_jax.models.parameters import count_parameters
from latent_jax.models.sharding import fits, make_mesh
from latent_jax.pipeline import judging, needs, texts
from latent_jax.pipeline.commands import stages_of
from latent_jax.pipeline.plan import check_settings
from latent_jax.text.sources import on_hub
from latent_jax.text.tokenizer import Tokenizer

Sizes = dict[str, int]
_ESTIMATED_FROM = 2000


def dry_run(command: str, config: ConfigDict) -> dict[str, Sizes]:
    """Prints, and returns in bytes, what `latent-jax COMMAND` would need on this machine."""
    config = check_config(config)
    stages, settings = stages_of(command, config), check_settings(config)
    preview = preview_checkpoint(config.model.name, config.model.revision)
    a, tokenizer = preview.architecture, preview.load_tokenizer()
    dtype, tokens = (
        jnp.dtype(devices.resolve_dtype(config.model.dtype)),
        _tokens(config, a, tokenizer),
    )
    weights, each = count_parameters(a) * dtype.itemsize, needs.token_bytes(config, a, dtype)
    shards, streamed = (
        make_mesh(a, weights, config.model.shards).shape["model"],
        config.model.stream_layers,
    )
    if streamed is None:
        streamed = not fits(weights, shards)
    table = a.vocabulary * a.width * dtype.itemsize
    two_blocks = table + 2 * (weights - (2 - a.tied_head) * table) // a.blocks
    device = {
        f"model{', a block at a time' * streamed}": (two_blocks if streamed else weights) // shards
    }
    host, disk = {}, {"model, at 16 bits": 2 * count_parameters(a)}

    if "geometry" in stages:
        sample = min(config.geometry.sample_tokens, tokens["data"]) * (a.blocks + 1) * a.width * 4
        disk["covariances and token sample"] = needs.moment_bytes(a) + sample
        host["token sample"] = sample
    stored = {"data"} if {"activations", "rules"} & set(stages) else set()
    if "spans" in stages:
        stored.add("spans" if "spans" in tokens else "data")
    if "crosscoder" in stages:
        source = "traces" if "traces" in tokens else "data"
        device["crosscoder"] = needs.device_bytes(config, a, settings)
        disk["checkpoints"] = needs.checkpoint_bytes(config, a)
        if needs.trains_from_disk(config, tokens[source], each, source == "data"):
            stored.add(source)
        else:
            host["shuffle buffer"] = needs.buffer_bytes(config, tokens[source], each)
    if "traces" in stages:
        rows = -(-config.traces.batch_size // jax.local_device_count())
        slots = rows * (config.data.max_length + config.traces.max_new_tokens)
        device["keys and values of traces, at most"] = (
            8 * slots * a.blocks * a.kv_heads * a.head_size
        )
    asks = "judge" in stages or ("features" in stages and config.features.explainer == "oracle")
    if stored:
        disk["activations"] = each * sum(tokens[name] for name in stored)

    print(f"{config.model.name}: {count_parameters(a) / 1e9:.2f}B parameters, in {dtype.name}.")
    print("Tokens:", ", ".join(f"about {count:,} of {name}" for name, count in tokens.items()))
    print(
        f"Devices: {jax.device_count()} × {jax.devices()[0].device_kind}, with "
        f"{devices.device_memory() / 1e9:.0f} GB each. More would share the model and the "
        "crosscoder."
    )
    found = {"Memory of each device": device, "Memory of the host": host, "Disk": disk}
    for title, sizes in found.items():
        if sizes:
            print(f"{title}: {sum(sizes.values()) / 1e9:,.1f} GB")
            print(*(f"  {size / 1e9:8,.1f} GB  {name}" for name, size in sizes.items()), sep="\n")
    print("Oracle:", judging.outlook(config, "judge" in stages) if asks else "no requests.")
    if asks and not (config.judge.url or config.judge.batch):
        print(_local_judge(config.judge.model))
    return found


def _local_judge(name: str) -> str:
    try:
        size = 2 * count_parameters(preview_checkpoint(name).architecture)
    except InputError as error:
        return f"The size of the local judge is unknown: {error}"
    return f"The local judge takes {size / 1e9:.1f} GB of disk, and then of the devices."


def _tokens(config: ConfigDict, a: Architecture, tokenizer: Tokenizer) -> Sizes:
    """For each corpus that differs from `data`, and for that one."""
    longest = min(config.data.max_length, a.context)

    def size(section: ConfigDict) -> tuple[int, float]:
        """Documents, and the tokens of each. A dataset is not downloaded just to count them."""
        if section.max_documents and any(map(on_hub, texts.sources(section))):
            return section.max_documents, longest
        documents = texts.read_section(section, config.seed).documents
        some = tokenizer.encode_corpus(documents[:: 1 + len(documents) // _ESTIMATED_FROM], longest)
        return len(documents), sum(map(len, some.documents)) / max(len(some.documents), 1)

    sizes = {"data": (data := size(config.data))}
    for name in ("traces", "spans"):
        if texts.sources(config[name]):
            sizes[name] = size(config[name])
        elif (config[name].max_documents or data[0]) < data[0]:
            sizes[name] = config[name].max_documents, data[1]
    if config.traces.generate:
        count, length = sizes.get("traces", data)
        sizes["traces"] = count, min(longest, length + config.traces.max_new_tokens)
    return {name: round(count * length) for name, (count, length) in sizes.items()}
