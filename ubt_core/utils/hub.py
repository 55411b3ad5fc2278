"""Pretrained weights from the Hugging Face hub."""

from pathlib import Path

from ubt_core.errors import UserError

TRANSFORMER = "facebook/dinov2-small"
CNN = "timm/resnet18.a1_in1k"
RESNET = "timm/resnet{depth}.a1_in1k"
DETR = "facebook/detr-resnet-50"
LONGEST_TIMEOUT = 86_400
"""In seconds. Mirrors may set one of years, which overflows in the hub's HTTP client."""


def model_folder(model: str, files: tuple[str, ...] = ("config.json", "model.safetensors")) -> Path:
    """The local folder of a model's files. Once they are on disk, the hub is not asked again."""
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache  # slow to import

    constants.HF_HUB_DISABLE_TELEMETRY = True  # its variable is read only at the first import
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_TIMEOUT)
    try:
        for file in files:
            cached = try_to_load_from_cache(model, file)
            path = cached if isinstance(cached, str) else hf_hub_download(model, file)
    except Exception as error:  # the hub passes on the errors of whichever HTTP client it uses
        raise UserError(
            f"Cannot download the model {model} from huggingface.co ({type(error).__name__}). "
            "Check the name and the network, or set HF_HOME to a Hugging Face cache that holds it."
        ) from error
    return Path(path).parent
