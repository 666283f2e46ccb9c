"""The cross-layer sparse autoencoder of the soundness paper: training, storing and applying it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
