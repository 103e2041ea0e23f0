"""The BAA-MIL paper in stock PyTorch: fp32, padded bags, cropped PNGs read and augmented one by one.

It imports nothing of ours, so the tests also use its crop and its network as independent references.
"""

import copy
import csv
import json
import random
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score, roc_curve
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import functional as vision

WORKERS = 8 if torch.cuda.is_available() else 0  # a GPU would wait for one process


def paper_crops(grey):
    _, binary = cv2.threshold(grey, 15, 255, cv2.THRESH_BINARY)
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (15, 15))
    closed = cv2.morphologyEx(binary, cv2.MORPH_CLOSE, kernel, iterations=3)
    body = max(cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=cv2.contourArea)
    mask = cv2.drawContours(np.zeros_like(grey), [body], -1, 255, -1)
    x, y, w, h = cv2.boundingRect(body)
    crops = []
    for left, right in ((x, x + w // 2), (x + w // 2, x + w)):
        region = np.s_[y : y + int(h * 0.35), left:right]
        bx, by, bw, bh = cv2.boundingRect(cv2.findNonZero(mask[region]))
        dx, dy = int(bw * 0.2), int(bh * 0.2)
        crops.append(cv2.resize(grey[region][by + dy : by + bh - dy, bx + dx : bx + bw - dx], (224, 224)))
    return crops


def normalise(rgb):
    return vision.normalize(rgb, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class Bags(Dataset):
    def __init__(self, cases, augment):
        self.cases, self.augment = cases, augment

    def __len__(self):
        return len(self.cases)

    def __getitem__(self, index):
        pairs, label = self.cases[index]
        return torch.stack([self.pair(files) for files in pairs]), label

    def pair(self, files):
        images = [Image.open(file).convert("RGB") for file in files]
        if self.augment:
            if random.random() < 0.5:
                images = [vision.hflip(image) for image in images]
            angle = random.uniform(-12, 12)
            images = [vision.rotate(image, angle, vision.InterpolationMode.BILINEAR) for image in images]
            if random.random() < 0.5:
                side = int(224 * random.uniform(0.85, 1))
                top, left = random.randint(0, 224 - side), random.randint(0, 224 - side)
                images = [vision.resized_crop(image, top, left, side, side, [224, 224]) for image in images]
            brightness, contrast = random.uniform(0.8, 1.2), random.uniform(0.8, 1.2)
            images = [vision.adjust_contrast(vision.adjust_brightness(i, brightness), contrast) for i in images]
        return torch.stack([normalise(vision.to_tensor(image)) for image in images])


def pad(batch):
    bags, labels = zip(*batch, strict=True)
    lengths = torch.tensor([len(bag) for bag in bags])
    padded = nn.utils.rnn.pad_sequence(bags, batch_first=True)
    return padded, torch.arange(padded.shape[1]) < lengths[:, None], torch.tensor(labels)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        layers = []
        for inputs, outputs, dropout in ((3, 32, 0), (32, 64, 0.1), (64, 128, 0.2), (128, 256, 0.3)):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)]
            layers += [nn.SiLU(), nn.MaxPool2d(2), nn.Dropout2d(dropout)]
        self.encoder = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.descriptor = nn.Sequential(nn.Linear(512, 256), nn.LayerNorm(256), nn.SiLU(), nn.Dropout(0.4))
        self.slice_head, self.case_head = nn.Linear(256, 2), nn.Linear(256, 2)
        self.v, self.u, self.w = nn.Linear(256, 128), nn.Linear(256, 128), nn.Linear(128, 1, bias=False)

    def forward(self, bags, mask):
        left, right = self.encoder(bags.flatten(0, 2)).view(*bags.shape[:3], -1).unbind(2)
        slices = self.descriptor(torch.cat([(left + right) / 2, (left - right).abs()], -1))
        scores = self.w(torch.tanh(self.v(slices)) * torch.sigmoid(self.u(slices))).squeeze(-1)
        attention = scores.masked_fill(~mask, float("-inf")).softmax(1)
        slice_logits = self.slice_head(slices)
        probability = (attention * slice_logits.softmax(-1)[..., 1]).sum(1)
        return slice_logits, self.case_head((attention[..., None] * slices).sum(1)), probability


def loss_of(slice_logits, case_logits, mask, labels, weight):
    slice_loss = cross_entropy(slice_logits[mask], labels[:, None].expand_as(mask)[mask], weight)
    return slice_loss + 0.5 * cross_entropy(case_logits, labels, weight)


@torch.no_grad()
def predict(network, loader, device):
    network.eval()
    probabilities, truth = [], []
    for bags, mask, labels in loader:
        bags, mask = bags.to(device), mask.to(device)
        probabilities += ((network(bags, mask)[2] + network(bags.flip(-1), mask)[2]) / 2).tolist()
        truth += labels.tolist()
    return truth, probabilities


def run(folder):
    job = json.loads((folder / "job.json").read_text())
    split = json.loads((folder / "study/splits.json").read_text())["0"]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    manifest, pairs, label = Path(job["manifest"]), defaultdict(list), {}
    for row in csv.DictReader(manifest.read_text().splitlines()):
        files = [str(folder / f"{side}_{row['image']}") for side in "AB"]
        grey = cv2.imread(str(manifest.parent / row["image"]), cv2.IMREAD_GRAYSCALE)
        for file, crop in zip(files, paper_crops(grey), strict=True):
            cv2.imwrite(file, crop)
        pairs[row["patient_id"]].append(files)
        label[row["patient_id"]] = int(row["label"])
    loaders = {
        side: DataLoader(
            Bags([(pairs[p], label[p]) for p in ids], side == "train"),
            8,
            side == "train",
            collate_fn=pad,
            num_workers=WORKERS,
            persistent_workers=WORKERS > 0,
        )
        for side, ids in split.items()
    }
    torch.manual_seed(42)
    random.seed(42)
    counts = torch.bincount(torch.tensor([label[patient] for patient in split["train"]]))
    weight, network = (counts.sum() / (2 * counts)).to(device), Network().to(device)
    optimizer = torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, job["epochs"])
    best, losses = -1, []
    for _ in range(job["epochs"]):
        network.train()
        steps = []
        for batch in loaders["train"]:
            bags, mask, labels = (tensor.to(device) for tensor in batch)
            loss = loss_of(*network(bags, mask)[:2], mask, labels, weight)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            steps.append(loss.item())
        schedule.step()
        losses.append(float(np.mean(steps)))
        validation = predict(network, loaders["validation"], device)
        if (auroc := roc_auc_score(*validation)) > best:
            best, weights, chosen = auroc, copy.deepcopy(network.state_dict()), validation
    network.load_state_dict(weights)
    false, true, thresholds = roc_curve(*chosen)
    test = dict(zip(split["test"], predict(network, loaders["test"], device)[1], strict=True))
    result = {"losses": losses, "test": test, "threshold": float(thresholds[np.argmax(true - false)])}
    (folder / "plain.json").write_text(json.dumps(result))
