import numpy as np
from PIL import Image

from ubt_core.data.augmentation import erase


def test_erasing_covers_the_papers_share():
    black, rng = Image.new("RGB", (120, 90)), np.random.default_rng(0)
    shares = np.array([np.asarray(erase(black, rng)).any(2).mean() for _ in range(400)])
    assert 0.06 < (shares == 0).mean() < 0.15  # 0.3 × 0.5 × 0.7 are left whole
    assert 0.13 < shares.mean() < 0.18 and shares.max() < 0.6
    assert erase(Image.new("RGB", (1, 1)), rng).size == (1, 1)
