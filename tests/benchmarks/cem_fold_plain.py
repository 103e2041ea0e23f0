"""The paper's fold in stock PyTorch and torchvision. Images are preprocessed once and kept in memory."""

import copy
import json
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import models, transforms

from tests.benchmarks.cem_preprocess_plain import enhanced, windowed

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WORKERS = 8 if torch.cuda.is_available() else 0  # a GPU would wait for one process
AUGMENT = [
    transforms.RandomHorizontalFlip(),
    transforms.RandomAffine(10, (0.05, 0.05), (0.9, 1.1), 8, transforms.InterpolationMode.BILINEAR),
]
NORMALISE = [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]


class Mammograms(Dataset):
    def __init__(self, rows, pictures, steps):
        self.rows, self.pictures, self.transform = rows, pictures, transforms.Compose(steps)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        row = self.rows.iloc[index]
        return self.transform(self.pictures[row.name]), int(row["malignant"])


def network(folder):
    """timm's weights, which are the same layers in the same order."""
    model = models.mobilenet_v2()
    model.load_state_dict(dict(zip(model.state_dict(), torch.load(folder / "imagenet.pt").values(), strict=True)))
    model.classifier[1] = nn.Linear(1280, 2)
    return model.to(DEVICE)


@torch.no_grad()
def predict(model, rows, pictures):
    model.eval()
    batches = DataLoader(Mammograms(rows, pictures, NORMALISE), 32)
    return torch.cat([model(images.to(DEVICE)).softmax(1)[:, 1] for images, _ in batches]).tolist()


def run(folder):
    torch.manual_seed(42)
    settings, fold = json.loads((folder / "job.json").read_text()).values()
    manifest = Path(settings["manifest"])
    rows = pd.read_csv(manifest, dtype=str).assign(malignant=lambda rows: rows["label"] == "malignant")
    train, validation, test = (rows[rows["patient_id"].isin(fold[side])] for side in ("train", "validation", "test"))
    loaded = [windowed(manifest.parent / row.image, row.view) for row in rows.itertuples()]
    counts = sum(np.bincount(loaded[index][0][loaded[index][1]], minlength=256) for index in train.index)
    pictures = [Image.fromarray(enhanced(*one, counts / counts.sum())).convert("RGB") for one in loaded]

    model, losses, best = network(folder), [], (-1, None)
    groups = [{"params": model.classifier.parameters()}, {"params": model.features.parameters(), "lr": 3e-5}]
    optimizer = torch.optim.AdamW(groups, 1e-4, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 20)
    cancers, others = train[train["malignant"]], train[~train["malignant"]]
    for epoch in range(settings["max_epochs"]):
        model.train().features.requires_grad_(epoch >= settings["frozen_epochs"])
        drawn, steps = pd.concat([cancers, others.sample(min(2 * len(cancers), len(others)), random_state=epoch)]), []
        for images, labels in DataLoader(
            Mammograms(drawn, pictures, AUGMENT + NORMALISE), 32, True, num_workers=WORKERS
        ):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images.to(DEVICE)), labels.to(DEVICE))
            loss.backward()
            optimizer.step()
            steps.append(loss.item())
        schedule.step()
        losses.append(np.mean(steps))
        if (auroc := roc_auc_score(validation["malignant"], predict(model, validation, pictures))) > best[0]:
            best = auroc, copy.deepcopy(model.state_dict())
    model.load_state_dict(best[1])
    scored = {"validation": predict(model, validation, pictures), "test": predict(model, test, pictures)}
    (folder / "plain.json").write_text(json.dumps({"losses": losses, **scored}))
