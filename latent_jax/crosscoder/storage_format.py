"""The number format in which a model's activations are kept."""

import ml_dtypes
import numpy as np


def storage_dtype(model_dtype: np.dtype | str) -> np.dtype:
    """Never float16, which some streams overflow."""
    return np.dtype(np.float32 if np.dtype(model_dtype) == np.float32 else ml_dtypes.bfloat16)
