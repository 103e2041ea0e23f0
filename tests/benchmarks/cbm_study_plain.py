"""The same network in a plain loop: volumes loaded and resampled in each epoch, and concept heads fitted one by one."""

import json
from copy import deepcopy

import numpy as np
import torch
from monai.transforms import Compose, RandAffine, RandAxisFlip, RandGaussianNoise
from sklearn.linear_model import LogisticRegression
from torch.utils.data import DataLoader, Dataset

from monai_breast.data.concepts import INPUTS, ConceptBank
from monai_breast.networks.bottleneck import KINETIC_CONCEPTS
from monai_breast.networks.cbm import ConceptModel, GuidedLoss, VolumeEncoder
from monai_breast.networks.encoders import PretrainedEncoder
from tests.benchmarks.box_propagation_plain import cubes, load

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WORKERS = 8 if torch.cuda.is_available() else 0  # a GPU would wait for one process


class Lesions(Dataset):
    def __init__(self, cases, bank, settings, training=False):
        self.cases, self.bank, self.training = cases, ConceptBank(**bank), training
        self.size, self.whole = settings["image_size"], settings["encoder"] == "volume"
        move = RandAffine(0.8, (1.0,) * 3, translate_range=(1.5,) * 3, scale_range=(0.1,) * 3, padding_mode="zeros")
        self.augment = Compose([RandAxisFlip(0.5), move, RandGaussianNoise(0.2, std=0.03)])

    def __len__(self):
        return len(self.cases)

    def __getitem__(self, index):
        case = self.cases[index]
        dce, dwi = load(case["dce"][0]), load(case["dwi"])
        adc = load(case["adc"]) if case["adc"] else (dwi[:1] / dwi[1:]).log() / 800e-6
        cube = cubes([dce[1:2], load(case["t2"]), dwi[1:], adc], case["box"], self.size, 5) / 255
        cube, middle = (
            torch.as_tensor(self.augment(cube) if self.training else cube).as_subclass(torch.Tensor),
            self.size // 2,
        )
        planes = torch.stack([cube[:, middle], cube[:, :, middle], cube[..., middle]], dim=1)
        phases = dce.as_tensor().flatten(1)
        curve = phases[:, (phases[1] - phases[0]).topk(200).indices].mean(dim=1)
        rise, change = curve[1] / curve[0] - 1, curve[-1] / curve[1] - 1
        kinetics = [int(rise >= 0.5) + int(rise > 1), 3 + int(change <= 0.1) + int(change < -0.1)]
        labels = self.bank.encode({KINETIC_CONCEPTS[at]: True for at in kinetics}, case["concepts"] or {})
        inputs = {
            "images": cube if self.whole else planes[:, torch.randint(3, (1,))] if self.training else planes,
            "present": torch.ones(len(INPUTS), dtype=torch.bool),
            "kinetics": torch.eye(6)[kinetics].sum(dim=0),
            "size": torch.tensor(np.ptp(np.reshape(case["box"], (2, 3)), axis=0).max(), dtype=torch.float32),
            "corrections": torch.full((len(labels),), -1),
        }
        return inputs, {"label": case["label"], "concept_labels": torch.tensor(labels)}


def batches(dataset, size):
    for parts in DataLoader(dataset, size, shuffle=dataset.training, num_workers=WORKERS):
        yield [{key: value.to(DEVICE) for key, value in part.items()} for part in parts]


@torch.no_grad()
def outputs(network, dataset, size):
    found = [target | network.eval()(**inputs) for inputs, target in batches(dataset, size)]
    return {key: torch.cat([batch[key] for batch in found]) for key in found[0]}


def train_fold(partitions, bank, settings, weights):
    whole, size = settings["encoder"] == "volume", settings["batch_size"]
    encoder = VolumeEncoder() if whole else PretrainedEncoder(weights=weights, frozen_norm=False, stages=4)
    network = ConceptModel(encoder, INPUTS, bank, width=settings["width"], dropout=0.1).to(DEVICE)
    loss, optimizer = GuidedLoss(network), torch.optim.AdamW(network.parameters(), 1e-3)
    schedule, losses, best = torch.optim.lr_scheduler.PolynomialLR(optimizer, settings["max_epochs"], 0.9), [], None
    for _ in range(settings["max_epochs"]):
        steps = []
        for inputs, target in batches(Lesions(partitions["train"], bank, settings, training=True), size):
            optimizer.zero_grad()
            steps.append(loss(network.train()(**inputs), target))
            steps[-1].backward()
            optimizer.step()
        schedule.step()
        losses.append(torch.stack(steps).mean().item())
        validation = outputs(network, Lesions(partitions["validation"], bank, settings), size)
        if best is None or loss(validation, validation) < best[0]:
            best = loss(validation, validation), deepcopy(network.state_dict())
    network.load_state_dict(best[1])

    sides = [
        outputs(network, Lesions(partitions[name], bank, settings), size) for name in ("train", "validation", "test")
    ]
    sides = [{key: value.cpu() for key, value in side.items()} for side in sides]
    heads = [
        LogisticRegression(max_iter=1000).fit(sides[0]["features"][labels >= 0], labels[labels >= 0])
        for labels in sides[0]["concept_labels"].T
        if min((labels == 0).sum(), (labels == 1).sum()) >= 5
    ]
    concepts = [np.column_stack([head.predict_proba(side["features"])[:, 1] for head in heads]) for side in sides]
    classifier = LogisticRegression().fit(concepts[0], sides[0]["label"])
    scores = [classifier.decision_function(one)[:, None] for one in concepts]
    calibration = LogisticRegression().fit(scores[1], sides[1]["label"])
    return {"losses": losses, "test": calibration.predict_proba(scores[2])[:, 1].tolist()}


def run(folder):
    job = json.loads((folder / "job.json").read_text())
    torch.manual_seed(0)
    done = [train_fold(fold, job["bank"], job["settings"], folder / "imagenet.pt") for fold in job["folds"]]
    (folder / "plain.json").write_text(json.dumps(done))
