"""Counts the bytes that cross between the host and the devices, on any kind of device."""

import contextlib
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest


@dataclasses.dataclass
class Transfers:
    """The size of each array that was sent to a device, and of each that was read from one."""

    sent: list[int] = dataclasses.field(default_factory=list)
    fetched: list[int] = dataclasses.field(default_factory=list)


@contextlib.contextmanager
def counting_transfers():
    """Only explicit calls may send. On a CPU, JAX's own guard does not see what is read."""
    transfers = Transfers()
    array = type(jnp.zeros(()))
    put = jax.device_put
    make = jax.make_array_from_callback
    read = {}

    def counted_put(tree, *arguments, **options):
        leaves = (leaf for leaf in jax.tree.leaves(tree) if not isinstance(leaf, jax.Array))
        transfers.sent.extend(np.asarray(leaf).nbytes for leaf in leaves)
        return put(tree, *arguments, **options)

    def counted_make(*arguments, **options):
        with jax.transfer_guard_host_to_device("allow"):
            made = make(*arguments, **options)
        transfers.sent.append(made.nbytes)
        return made

    def counted(method):
        def counted_read(self, *arguments):
            if id(self) not in read:
                read[id(self)] = self  # Kept alive, so that no other array gets its id.
                transfers.fetched.append(self.nbytes)
            return method(self, *arguments)

        return counted_read

    def counted_wait(self):
        transfers.fetched.append(0)
        return wait(self)

    wait = array.block_until_ready
    with pytest.MonkeyPatch.context() as patch, jax.transfer_guard_host_to_device("disallow"):
        patch.setattr(jax, "device_put", counted_put)
        patch.setattr(jax, "make_array_from_callback", counted_make)
        patch.setattr(array, "_value", property(counted(array._value.fget)))
        patch.setattr(array, "__buffer__", counted(array.__buffer__))
        patch.setattr(array, "block_until_ready", counted_wait)
        yield transfers
