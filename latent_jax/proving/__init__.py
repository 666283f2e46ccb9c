"""Logic worlds whose rules are known, and tiny models that are taught them well or badly."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
