"""Pillow and SciPy filter and compress pictures: nearly all of it is native code."""

import io

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

random = np.random.default_rng(1)
for _ in range(3):
    smooth = ndimage.gaussian_filter(random.random((1200, 1200)), 4)
    _, spots = ndimage.label(smooth > 0.52)
    picture = Image.fromarray((smooth * 255).astype(np.uint8)).convert("RGB")
    picture = picture.filter(ImageFilter.MedianFilter(3)).resize((1800, 1800))
    picture.save(file := io.BytesIO(), "PNG")
    print(spots, file.tell())
