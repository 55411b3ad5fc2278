"""The paper's strong augmentation: colour, blur and erasing. It leaves the geometry unchanged."""

import numpy as np
from PIL import Image, ImageFilter
from torchvision.transforms.v2 import functional

ERASURES = (  # probability, share of the area, height over width
    (0.7, (0.05, 0.2), (0.3, 3.3)),
    (0.5, (0.02, 0.2), (0.1, 6)),
    (0.3, (0.02, 0.2), (0.05, 8)),
)
ERASURE_TRIES = 10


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


def erase(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Fill up to three rectangles with noise."""
    pixels = np.array(image)
    for probability, shares, aspects in ERASURES:
        for _ in range(ERASURE_TRIES if rng.random() < probability else 0):
            area = rng.uniform(*shares) * image.width * image.height
            aspect = np.exp(rng.uniform(*np.log(aspects)))
            height, width = round((area * aspect) ** 0.5), round((area / aspect) ** 0.5)
            if height < image.height and width < image.width:
                top, left = rng.integers([image.height - height + 1, image.width - width + 1])
                patch = pixels[top : top + height, left : left + width]
                patch[:] = rng.integers(256, size=patch.shape)
                break
    return Image.fromarray(pixels)
