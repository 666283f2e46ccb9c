import pytest

from latent_jax import files, hosts
from latent_jax.errors import InputError
from latent_jax.pipeline import multihost
from latent_jax.pipeline.parts import in_parts


def test_the_gaps_that_stopped_hosts_left_are_filled_under_another_batch_size(tmp_path):
    for start, stop in (0, 8), (16, 24):
        files.write_json(tmp_path / f"{start}.json", {"rows": list(range(start, stop))})
    asked = []

    def work(part):
        asked.append((part.start, part.stop))
        return list(range(26))[part]

    assert in_parts(tmp_path, "rows", 26, 1, work, "Test") == list(range(26))
    assert asked == [(8, 12), (12, 16), (24, 26)]


@pytest.fixture
def play_host(monkeypatch):
    """Two hosts take turns in this process, and a dict stands for their coordinator."""
    messages = {}
    monkeypatch.setattr(hosts, "count", lambda: 2)
    monkeypatch.setattr(hosts, "post", messages.__setitem__)
    monkeypatch.setattr(hosts, "wait_for", messages.__getitem__)

    def play(index):
        monkeypatch.setattr(hosts, "index", lambda: index)
        for counter in "_numbers", "_meetings":
            monkeypatch.setattr(multihost, counter, iter(range(9)))

    return play


def test_host_0_hears_of_the_failure_of_another(play_host):
    play_host(1)
    with multihost.together():
        raise OSError("No space left")
    play_host(0)
    with pytest.raises(InputError, match="host 1 failed: No space left"), multihost.together():
        pass


def test_a_host_stops_waiting_when_host_0_leaves_the_stage(play_host):
    play_host(0)
    with pytest.raises(InputError), multihost.leading():
        multihost.tell([1, 2])
        raise InputError("the judge refused")
    play_host(1)
    assert multihost.hear() == [1, 2]
    with pytest.raises(multihost.Dismissed):
        multihost.hear()
