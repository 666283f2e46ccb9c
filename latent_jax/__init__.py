"""Audit a language model from its residual stream.

Each name is imported when it is first used, so that `import latent_jax` is instant.
"""

import os

import lazy_loader

# transformers serves only configs and tokenizers here, so its notice about PyTorch would mislead.
os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
