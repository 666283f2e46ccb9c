import pytest

from latent_jax.errors import InputError
from latent_jax.oracle.journal import Journal


def test_a_kill_at_any_byte_loses_only_the_record_being_written(tmp_path):
    path = tmp_path / "new" / "answers.jsonl"
    journal = Journal(path)
    ends = {}
    for text in ("a", "é\n茶"):
        journal.append({"text": text})
        ends[text] = path.stat().st_size
    content = path.read_bytes()
    for size in range(len(content) + 1):
        path.write_bytes(content[:size])
        Journal(path).append({"text": "c"})
        kept = [record["text"] for record in Journal(path)]
        assert kept == [text for text, end in ends.items() if size >= end - 1] + ["c"]


def test_another_file_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "answers.jsonl"
    path.write_text('{"version": 3}')
    with pytest.raises(InputError, match="not a file of answers"):
        Journal(path)
    assert path.read_text() == '{"version": 3}'
