"""The colour and blur changes of the paper's strong augmentation. They move no pixel."""

import numpy as np
from PIL import Image, ImageFilter
from torchvision.transforms.v2 import functional


def distort(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    if rng.random() < 0.8:
        image = functional.adjust_brightness(image, rng.uniform(0.6, 1.4))
        image = functional.adjust_contrast(image, rng.uniform(0.6, 1.4))
        image = functional.adjust_saturation(image, rng.uniform(0.6, 1.4))
        image = functional.adjust_hue(image, rng.uniform(-0.1, 0.1))
    if rng.random() < 0.2:
        image = image.convert("L").convert("RGB")
    if rng.random() < 0.5:
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.1, 2.0)))
    return image
