"""The Soundness-Aware Level (SAL), the gate on it and its scaling law."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
