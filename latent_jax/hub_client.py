"""The client of the Hugging Face Hub, for models and datasets alike."""

import huggingface_hub
from huggingface_hub import constants

# Some machines set HF_HUB_ETAG_TIMEOUT to years. Past 24 days, every connection fails.
_LONGEST_WAIT_SECONDS = 86_400


def hub_client() -> huggingface_hub.HfApi:
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT_SECONDS)
    return huggingface_hub.HfApi()
