"""Train a small CNN from a folder and from a vault, and compare their accuracy.

python examples/train.py FOLDER

FOLDER has a folder of small images for each class, as CIFAR-10 does. Every fifth image is held out.
"""

import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms.functional import pil_to_tensor

import corevault
from corevault.torch import Stream

BATCH = 50


def from_folder(folder, epochs, seed):
    train, val = (ImageFolder(folder / split, transform=pil_to_tensor) for split in ("train", "val"))
    model = fit(DataLoader(train, BATCH, shuffle=True), len(train.classes), epochs, seed)
    return accuracy(model, DataLoader(val, BATCH))


def from_vault(dataset, epochs, seed):
    train, val = (Stream(dataset, prefix=split, seed=seed) for split in ("train/", "val/"))
    model = fit(DataLoader(train, BATCH), len(train.classes), epochs, seed, before_epoch=train.set_epoch)
    return accuracy(model, DataLoader(val, BATCH))


def fit(loader, classes, epochs, seed, before_epoch=lambda epoch: None):
    torch.manual_seed(seed)
    layers = []
    for inputs, outputs, stride in [(3, 24, 2), (24, 48, 1), (48, 64, 2), (64, 96, 2)]:
        layers += [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(96, classes))
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=epochs * len(loader))
    for epoch in range(epochs):
        before_epoch(epoch)
        for images, targets in loader:
            images = images.flip(3) if torch.rand(()) < 0.5 else images
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(as_input(images)), targets).backward()
            optimizer.step()
            schedule.step()
    return model.eval()


def as_input(images):
    return images.contiguous(memory_format=torch.channels_last) / 255


@torch.no_grad()
def accuracy(model, loader):
    right = torch.cat([model(as_input(images)).argmax(1) == targets for images, targets in loader])
    return right.float().mean().item()


def split(source, folder):
    for number, (path, _) in enumerate(ImageFolder(source).samples):
        copy = folder / ("train" if number % 5 else "val") / Path(path).relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    return folder


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seeds", type=int, default=3, help="how many times to train from each")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        folder = split(options.folder, Path(scratch, "images"))
        # A half-open vault has no key file to leave behind.
        with corevault.create(Path(scratch, "vault"), privacy="half-open") as vault:
            dataset = vault.dataset("images")
            report = dataset.put_folder(folder)
            print(f"{report.cores} images stored as cores, and {report.exact} exact")
            for name, run, source in [("folder", from_folder, folder), ("vault", from_vault, dataset)]:
                results = [run(source, options.epochs, seed) for seed in range(options.seeds)]
                print(
                    f"{name}: {statistics.mean(results):.1%}, from {min(results):.1%} to {max(results):.1%}"
                )


if __name__ == "__main__":
    main()
