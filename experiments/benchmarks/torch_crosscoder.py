"""The crosscoder's loss in dense PyTorch, with fused AdamW: the baseline of the benchmarks."""

import numpy as np
import torch

MICRO_BATCH = 4096


class DenseCrosscoder:
    """float32 on a CPU. On a GPU, the products are in bfloat16."""

    def __init__(self, arrays: list[np.ndarray], compiled: bool) -> None:
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._weights = [torch.from_numpy(a).to(self._device).requires_grad_() for a in arrays]
        self._optimiser = torch.optim.AdamW(self._weights, eps=6.25e-10, weight_decay=0, fused=True)
        self._compiled = torch.compile(self._loss) if compiled else self._loss

    def put(self, x: np.ndarray) -> torch.Tensor:
        """Normalised inputs [T, L, d], as the device takes them."""
        return torch.from_numpy(x).to(self._device).transpose(0, 1).contiguous()

    def step(self, inputs: torch.Tensor, alpha: float, learning_rate: float) -> float:
        self._optimiser.zero_grad()
        self._optimiser.param_groups[0]["lr"] = learning_rate
        total = torch.zeros((), device=self._device)
        weight = torch.tensor(alpha, device=self._device)
        for batch in inputs.split(MICRO_BATCH, dim=1):
            with torch.autocast(self._device, torch.bfloat16, enabled=self._device == "cuda"):
                loss = self._compiled(batch, weight) / inputs.shape[1]
            loss.backward()
            total += loss.detach()
        self._optimiser.step()
        return total.item()

    @torch.no_grad()
    def measure(self, inputs: torch.Tensor, alpha: float) -> float:
        return self._loss(inputs, alpha).item() / inputs.shape[1]

    def _loss(self, batch: torch.Tensor, alpha: torch.Tensor | float) -> torch.Tensor:
        encoder, bias, decoder = self._weights
        code = torch.baddbmm(bias[:, None], batch, encoder.mT).relu_().cumsum(0)
        error = (torch.bmm(code, decoder) - batch).square().sum()
        return error + alpha * (code.sum(1) * decoder.abs().sum(2)).sum()
