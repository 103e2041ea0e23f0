"""Generated mammography films with known outlines, and the blemishes of scanning."""

import cv2
import numpy as np

from monai_breast.phantoms.mammograms import draw_anatomy, texture


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def clean_film(random, view="MLO"):
    """Float pixels on a background of 0, and the breast without muscle."""
    anatomy = draw_anatomy(random, view, 960, 480)
    shape = anatomy.tissue.shape
    y, x = np.ogrid[: shape[0], : shape[1]]
    glands = np.exp(-(((y - 540) / 190) ** 2) - ((x - 150) / 170) ** 2) * (1 + 0.3 * texture(random, shape, 40))
    level = random.uniform(70, 130) + random.uniform(20, 90) * glands
    level += 4 * texture(random, shape, 16) + 4 * texture(random, shape, 120)
    fading = np.clip(1.2 - y / 900, 0, 1)
    level += random.uniform(15, 70) * fading * cv2.GaussianBlur(anatomy.muscle.astype(float), (0, 0), 5)
    return level * anatomy.thickness ** random.uniform(1.5, 3), anatomy.breast


def scanned(random, pixels, truth):
    """With uneven fog, grain, bright edges, markers, redactions and padding, on either side."""
    height, width = pixels.shape
    y, x = np.ogrid[:height, :width]
    fog = random.uniform(0, 70) + random.uniform(0, 10) * y / height + random.uniform(0, 8) * (1 - x / width)
    film = fog + pixels * (1 - fog / 255)
    for distance in (y, height - 1 - y, width - 1 - x):
        if random.random() < 0.5:
            beyond = np.maximum(distance - random.uniform(3, 40), 0)
            film = film + (250 - film) * np.exp(-beyond / random.uniform(1, 10))
    if random.random() < 0.2:
        film = film + (240 - film) * np.exp(-x / random.uniform(3, 12))
    if random.random() < 0.6:
        left, top = random.integers(width * 0.68, width * 0.8), random.integers(20, 130)
        film[top : top + 90, left : left + 110] += random.uniform(0, 80)
        letters = cv2.putText(np.zeros(film.shape, np.uint8), "MLO", (left, top + 60), 0, 1.5, 255, 5)
        film = np.maximum(film, letters)
    film = film + random.normal(0, random.uniform(0.5, 5), film.shape)
    if random.random() < 0.3:
        film[height - random.integers(60, 170) :, width - random.integers(40, 110) :] = 0
    if random.random() < 0.3:
        margins = ((0, 0), random.integers(10, 200, 2))
        film, truth = np.pad(film, margins), np.pad(truth, margins)
    side = random.choice([1, -1])
    return np.ascontiguousarray(film[:, ::side].clip(0, 255), np.uint8), truth[:, ::side]
