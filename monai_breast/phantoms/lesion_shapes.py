"""Generated masses that have the shape, margin and enhancement that their concepts name."""

import numpy as np
from scipy.ndimage import gaussian_filter, zoom
from scipy.spatial.transform import Rotation
from scipy.special import expit

SIDE, _REACH = 48, 2.1  # voxels, and the radii that lie between the grid's centre and its edge


def texture(random: np.random.Generator, cells: int, side: int = SIDE) -> np.ndarray:
    """A cube of smooth noise of unit spread, with that many blobs a side."""
    coarse = gaussian_filter(random.standard_normal((2 * cells,) * 3, dtype=np.float32), 0.8, mode="wrap")
    field = zoom(coarse, side / (2 * cells), order=1)
    return (field - field.mean()) / field.std()


def draw_mass(random: np.random.Generator, shape: str, margin: str, enhancement: str) -> tuple[np.ndarray, np.ndarray]:
    """How much of each voxel is mass, and how strongly it enhances, both from 0 to 1 in a cube of `SIDE`."""
    points = ((np.indices((SIDE,) * 3, dtype=np.float32).reshape(3, -1).T + 0.5) / SIDE - 0.5) * 2 * _REACH
    points = points @ Rotation.random(rng=random).as_matrix().astype(np.float32)
    depth = _depth(random, shape, points).reshape((SIDE,) * 3)
    filled = expit((depth + 0.13 * texture(random, 14)) / 0.07 if margin == "irregular" else depth / 0.02)
    if margin == "spiculated":
        distance = np.linalg.norm(points, axis=1)
        along = (points @ _directions(random, 70).T).max(axis=1)
        aside = np.sqrt(np.maximum(distance**2 - along**2, 0)).reshape(depth.shape)
        filled = np.maximum(filled, expit((0.14 + 0.15 * np.minimum(depth, 0) - aside) / 0.025) * (depth > -0.6))
    if enhancement == "heterogeneous":
        return filled, 0.35 + 0.65 * expit(4 * texture(random, 10))
    if enhancement == "rim":
        return filled, 1 - 0.85 * expit((depth - 0.3) / 0.04)
    if enhancement == "dark_internal_septations":
        apart = np.abs(points @ _directions(random, 4).T - random.uniform(-0.35, 0.35, 4)).min(axis=1)
        return filled, 1 - 0.9 * expit((0.075 - apart.reshape(depth.shape)) / 0.02)
    return filled, np.ones_like(filled)


def _directions(random: np.random.Generator, count: int) -> np.ndarray:
    vectors = random.standard_normal((count, 3), dtype=np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _depth(random: np.random.Generator, shape: str, points: np.ndarray) -> np.ndarray:
    """About how far inside the outline each point lies, in radii."""
    if shape in ("round", "oval"):
        radii = (1.1, 1.1, 1.1) if shape == "round" else (random.uniform(1.35, 1.5), 0.75, 0.85)
        return (1 - np.linalg.norm(points / np.array(radii), axis=1)) * min(radii)
    if shape == "lobular":
        centres = 0.7 * np.vstack([np.eye(3), -np.eye(3)]) + random.normal(0, 0.07, (6, 3))
        lobes = np.max([0.6 - np.linalg.norm(points - centre, axis=1) for centre in centres], axis=0)
        return np.maximum(lobes, 0.85 - np.linalg.norm(points, axis=1))
    # A jagged solid: a few flat faces, and pointed arms of unequal length.
    faces = (random.uniform(0.55, 0.8, 9) - points @ _directions(random, 9).T).min(axis=1)
    distance, along = np.linalg.norm(points, axis=1), points @ _directions(random, 7).T
    aside = np.sqrt(np.maximum(distance[:, None] ** 2 - along**2, 0))
    arms = (0.62 * (1 - np.abs(along - 0.2) / random.uniform(1.0, 1.5, 7)) - aside) - 2 * np.maximum(-along, 0)
    return np.maximum(np.minimum(faces, 1.3 - distance), arms.max(axis=1))
