"""Explains features and judges rules. A judge sees descriptions only, never a confidence."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
