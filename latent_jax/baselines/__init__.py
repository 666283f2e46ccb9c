"""The cheap measures that the score must beat: loss on a corpus, and pass@k on its problems."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
