import json
import math

import jax
import pytest

import latent_jax as lj
from latent_jax import baselines
from latent_jax.cli import main
from latent_jax.models import LanguageModel
from tests import tiny
from tests.pipeline.helpers import read

SUMS = [{"question": f"Add {n} and 1.", "answer": f"It is so.\n#### {n + 1}"} for n in range(8)]


def run(model, folder, rows, **changes):
    folder.mkdir(exist_ok=True)
    (folder / "c.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = tiny.flags(model, data__path=folder / "c.jsonl", **changes)
    assert main(["baselines", *flags, f"--workdir={folder / 'run'}"]) == 0
    return read(folder / "run", "baselines")


@pytest.fixture
def scripted(monkeypatch):
    """A model that is right about even numbers on even seeds, and then rambles. Gives its texts."""
    texts = []

    def generate(self, prompts, max_new_tokens, *, seed, until, **_):
        written = []
        for prompt, own in zip(prompts, seed, strict=True):
            n = int(self.tokenizer.decode(prompt).split()[1])
            answer = n + 1 if n % 2 == own % 2 == 0 else 99
            ids = self.tokenizer.encode(f" The answer is {answer}. Now the answer is {n + 1}. Next")
            written.append(next(ids[:end] for end in range(1, len(ids)) if until(ids[:end])))
            texts.append((n, self.tokenizer.decode(written[-1])))
        return written

    monkeypatch.setattr(LanguageModel, "generate", generate)
    return texts


def test_the_loss_is_that_of_each_documents_own_logits(tiny_model, tmp_path):
    summary = run(tiny_model, tmp_path, SUMS)
    model = lj.load_model(tiny_model)
    nats = []
    for row in SUMS:
        ids = model.tokenizer.encode(f"{row['question']}\n{row['answer']}")
        table = jax.nn.log_softmax(model.logits(ids)).tolist()
        nats += [-table[t - 1][ids[t]] for t in range(len(row["question"]), len(ids))]
    loss = sum(nats) / len(nats)
    assert summary["loss"] == pytest.approx(loss, rel=1e-4)
    assert summary["bits_per_byte"] == pytest.approx(loss / math.log(2), rel=1e-4)
    assert (summary["problems"], summary["k"]) == (4, 2)


def test_only_the_first_answer_counts_and_writing_stops_there(tiny_model, tmp_path, scripted):
    rows = [*SUMS, {"question": "Why?", "answer": "Nobody knows."}]
    summary = run(tiny_model, tmp_path, rows, baselines__problems=256, baselines__samples=4)
    right = [n for n, text in scripted if "99" not in text]
    assert (summary["problems"], len(scripted)) == (8, 32) and 0 < len(right) < 16
    assert summary["pass_at_1"] == pytest.approx(len(right) / 32)
    assert summary["pass_at_k"] == pytest.approx(len(set(right)) / 8)
    assert max(len(text) for _, text in scripted) <= 20


def test_a_stopped_run_resumes_at_another_batch_size(tiny_model, tmp_path, scripted, monkeypatch):
    whole = run(
        tiny_model, tmp_path / "whole", SUMS, baselines__samples=4, baselines__batch_size=512
    )
    expected = scripted.copy()
    scripted.clear()
    attempt = baselines.attempt

    def stop_after_one_part(*arguments):
        if scripted:
            raise RuntimeError("stopped")
        return attempt(*arguments)

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="stopped"):
        patch.setattr(baselines, "attempt", stop_after_one_part)
        run(tiny_model, tmp_path, SUMS, baselines__samples=4, baselines__batch_size=1)
    resumed = run(tiny_model, tmp_path, SUMS, baselines__samples=4, baselines__batch_size=2)
    assert scripted == expected and resumed["pass_at_1"] == whole["pass_at_1"]


def test_text_without_answers_has_a_loss_and_can_be_compared(tiny_model, tmp_path, capsys):
    summary = run(tiny_model, tmp_path, [{"text": "Rain fell all day."}, {"text": "a"}])
    assert summary["loss"] > 0 and summary["problems"] == 0
    assert summary["pass_at_1"] is summary["pass_at_k_interval"] is None
    assert main(["compare", str(tmp_path / "run"), f"--workdir={tmp_path / 'out'}"]) == 0
    assert "1 of 1 runs have baselines" in capsys.readouterr().out
