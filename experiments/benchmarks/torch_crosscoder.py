"""The crosscoder's step in PyTorch, dense and sparse, with fused AdamW: the benchmarks' peers.

Both are float32 on a CPU. On a GPU, products and gathers are in bfloat16.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPE = torch.bfloat16 if DEVICE == "cuda" else torch.float32
MICRO_BATCH = 4096


class Crosscoder:
    def __init__(self, arrays: list[np.ndarray | torch.Tensor]) -> None:
        self._weights = [torch.as_tensor(a, device=DEVICE).requires_grad_() for a in arrays]
        self._optimiser = torch.optim.AdamW(self._weights, eps=6.25e-10, weight_decay=0, fused=True)

    def put(self, x: np.ndarray | torch.Tensor) -> torch.Tensor:
        """Normalised inputs [T, L, d], as the device takes them."""
        return torch.as_tensor(x, device=DEVICE).transpose(0, 1).contiguous()

    def step(self, inputs: torch.Tensor, alpha: float, learning_rate: float) -> float:
        self._optimiser.param_groups[0]["lr"] = learning_rate
        loss = self._differentiate(inputs, alpha)
        self._optimiser.step()
        return loss.item()

    def measure(self, inputs: torch.Tensor, alpha: float) -> float:
        return self._differentiate(inputs, alpha).item()

    def _differentiate(self, inputs: torch.Tensor, alpha: float) -> torch.Tensor:
        """Returns the mean loss, and leaves its gradient with the weights."""
        raise NotImplementedError


def make_crosscoder(name: str, arrays: list[np.ndarray | torch.Tensor]) -> Crosscoder:
    """`torch_eager`, `torch_compiled` or `torch_sparse`, from E, b and D."""
    if name == "torch_sparse":
        return SparseCrosscoder(arrays)
    return DenseCrosscoder(arrays, compiled=name == "torch_compiled")


class DenseCrosscoder(Crosscoder):
    """The loss as the paper writes it, under autograd."""

    def __init__(self, arrays: list[np.ndarray | torch.Tensor], compiled: bool) -> None:
        super().__init__(arrays)
        self._compiled = torch.compile(self._loss) if compiled else self._loss

    def _differentiate(self, inputs: torch.Tensor, alpha: float) -> torch.Tensor:
        self._optimiser.zero_grad()
        tokens = inputs.shape[1]
        total = torch.zeros((), device=DEVICE)
        weight = torch.tensor(alpha, device=DEVICE)
        # Equal parts, where the batch allows, are compiled only once.
        for batch in inputs.chunk(-(-tokens // MICRO_BATCH), dim=1):
            with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
                loss = self._compiled(batch, weight) / tokens
            loss.backward()
            total += loss.detach()
        return total

    def _loss(self, batch: torch.Tensor, alpha: torch.Tensor) -> torch.Tensor:
        encoder, bias, decoder = self._weights
        code = torch.baddbmm(bias[:, None], batch, encoder.mT).relu_()
        code = code.cumsum(0, dtype=code.dtype)  # Or autocast would make it float32.
        error = (torch.bmm(code, decoder).float() - batch).square().sum()
        return error + alpha * (code.sum(1).float() * decoder.abs().sum(2)).sum()


class _Entries(NamedTuple):
    """The active entries of a code, in any order."""

    values: torch.Tensor
    tokens: torch.Tensor
    features: torch.Tensor


class SparseCrosscoder(Crosscoder):
    """One dense product finds the active entries, and `embedding_bag` does all the rest."""

    @torch.no_grad()
    def _differentiate(self, inputs: torch.Tensor, alpha: float) -> torch.Tensor:
        encoder, bias, _ = self._weights
        for weights in self._weights:
            if weights.grad is None:
                weights.grad = torch.empty_like(weights)
        x = inputs.to(DTYPE)
        codes = [_encode(*layer) for layer in zip(x, encoder, bias, strict=True)]
        entries = _Entries(*map(torch.cat, zip(*codes, strict=True)))
        sizes = [len(code.values) for code in codes]
        d_values = torch.zeros(sum(sizes), device=DEVICE)
        loss = torch.zeros((), device=DEVICE)
        for layer in range(len(inputs)):
            so_far = _Entries(*(field[: sum(sizes[: layer + 1])] for field in entries))
            layer_loss, d_so_far = self._decode(layer, so_far, inputs[layer], alpha)
            loss += layer_loss
            d_values[: len(d_so_far)] += d_so_far
        for layer, (code, d_code) in enumerate(zip(codes, d_values.split(sizes), strict=True)):
            bags = _Bags.of(code.features, code.tokens, bias.shape[1])
            encoder.grad[layer] = bags.sums(d_code, x[layer])
            bias.grad[layer].zero_().index_add_(0, code.features, d_code)
        return loss

    def _decode(
        self, layer: int, code: _Entries, target: torch.Tensor, alpha: float
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Sets a layer's decoder gradient. Returns its loss, and that loss's slope in the code."""
        decoder = self._weights[2]
        columns = decoder[layer].to(DTYPE)
        tokens = len(target)
        by_token = _Bags.of(code.tokens, code.features, tokens)
        error = by_token.sums(code.values, columns).float() - target
        d_output = (error * (2 / tokens)).to(DTYPE)
        cost = torch.linalg.vector_norm(decoder[layer], 1, dim=1) * (alpha / tokens)
        mass = torch.zeros_like(cost).index_add_(0, code.features, code.values.float())
        pull = torch.sign(decoder[layer], out=decoder.grad[layer])
        outer = _Bags.of(code.features, code.tokens, len(columns)).sums(code.values, d_output)
        torch.addcmul(outer, pull, mass[:, None], value=alpha / tokens, out=pull)
        loss = error.square().sum() / tokens + mass @ cost
        return loss, by_token.dots(d_output, columns) + cost[code.features]


def _encode(x: torch.Tensor, encoder: torch.Tensor, bias: torch.Tensor) -> _Entries:
    """A tile at a time: on a CPU, one that stays in the cache."""
    size = 8192 if DEVICE == "cuda" else 1024
    columns = encoder.to(DTYPE)
    offsets = bias.to(DTYPE)
    found = []
    for first in range(0, len(columns), size):
        product = torch.addmm(offsets[first : first + size], x, columns[first : first + size].T)
        places = _true_places(product > 0)
        width = product.shape[1]
        found.append((product.view(-1)[places], places // width, places % width + first))
    return _Entries(*map(torch.cat, zip(*found, strict=True)))


def _true_places(mask: torch.Tensor) -> torch.Tensor:
    """`nonzero` of a mask that is mostly false, which is faster eight items at a time."""
    flat = mask.view(-1)
    if len(flat) % 8:
        return flat.nonzero()[:, 0]
    words = flat.view(torch.int64).nonzero()[:, 0]
    which, within = flat.view(-1, 8)[words].nonzero(as_tuple=True)
    return 8 * words[which] + within


class _Bags(NamedTuple):
    """Entries sorted by row, as `embedding_bag` takes them."""

    order: torch.Tensor
    rows: torch.Tensor
    columns: torch.Tensor
    starts: torch.Tensor

    @classmethod
    def of(cls, rows: torch.Tensor, columns: torch.Tensor, count: int) -> "_Bags":
        rows, order = rows.sort(stable=True)
        starts = torch.searchsorted(rows, torch.arange(count, device=DEVICE))
        return cls(order, rows, columns[order], starts)

    def sums(self, values: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
        """Σ value · table[column] for each row."""
        scales = values[self.order].to(table.dtype)
        return functional.embedding_bag(
            self.columns, table, self.starts, mode="sum", per_sample_weights=scales
        )

    def dots(self, left: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
        """left[row] · table[column] for each entry, by the kernel that autograd would call."""
        if DEVICE == "cuda":  # That kernel has no bfloat16, and float16 would underflow.
            left = left.float()
            table = table.float()
        in_order = torch.ops.aten._embedding_bag_per_sample_weights_backward(
            left, table, self.columns, self.starts, self.rows, 0
        )
        return torch.empty_like(in_order).index_copy_(0, self.order, in_order)
