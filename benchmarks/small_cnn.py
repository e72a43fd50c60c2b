"""A small all-convolutional network, trained on the spot for 28×28 and 32×32 images."""

import numpy as np
import torch
from torch import nn

BATCH = 50


def untrained(classes):
    layers = []
    for inputs, outputs, stride in [(3, 24, 1), (24, 48, 2), (48, 48, 1), (48, 96, 2), (96, 96, 2)]:
        layers += [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(96, classes))


def train(model, images, labels, *, epochs, mirror):
    """`images` are HW or HW3 uint8 arrays of one size. The model takes RGB from 0 to 1."""
    inputs = torch.from_numpy(np.stack([np.atleast_3d(image) for image in images])) / 255
    inputs, targets = inputs.permute(0, 3, 1, 2).expand(-1, 3, -1, -1), torch.tensor(labels)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    steps = epochs * -(-len(inputs) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=steps)
    for _ in range(epochs):
        for chosen in torch.randperm(len(inputs)).split(BATCH):
            batch = inputs[chosen].roll(torch.randint(-2, 3, (2,)).tolist(), (2, 3))
            if mirror and torch.rand(()) < 0.5:
                batch = batch.flip(3)
            optimizer.zero_grad()
            batch = batch.contiguous(memory_format=torch.channels_last)
            nn.functional.cross_entropy(model(batch), targets[chosen]).backward()
            optimizer.step()
            schedule.step()
