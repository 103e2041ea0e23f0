"""Full-size JPEG files to the network's input, mask included, through the bundle's own transforms on one core."""

import cv2
import numpy as np
import torch

from monai_breast.phantoms.mammograms import draw_anatomy, draw_recombined
from monai_breast.study.arms import first_arm
from monai_breast.transforms.histogram import fit_reference

IMAGES = 40


def prepare(folder):
    random = np.random.default_rng(0)
    for number in range(IMAGES):
        view = ("CC", "MLO")[number % 2]
        pixels, _ = draw_recombined(random, draw_anatomy(random, view, 2355, 1315), "malignant")
        cv2.imwrite(str(folder / f"{number:02d}_{view}.jpg"), cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR))
    np.save(folder / "reference.npy", fit_reference([{"image": pixels[None]}]))


def run(folder):
    torch.set_num_threads(1), cv2.setNumThreads(1)
    fitted = {"histogram": np.load(folder / "reference.npy").tolist()}
    arm = first_arm("cem", ["paper.json"], {"manifest": "unread.csv", "only_arms": "mobilenetv2_masked"})
    steps = arm.parser(fitted=arm.config["fitted"] | fitted).get_parsed_content("validate::preprocessing")
    cases = ({"image": path, "view": path.stem[3:]} for path in sorted(folder.glob("*.jpg")))
    np.save(folder / "ours.npy", [steps(case)["image"][0].numpy() for case in cases])


def compare(folder):
    """The two libraries' CLAHE and the two masks differ a little."""
    ours, plain = (np.load(folder / f"{name}.npy").reshape(IMAGES, -1) for name in ("ours", "plain"))
    assert np.median([np.corrcoef(pair)[0, 1] for pair in zip(ours, plain, strict=True)]) > 0.95
