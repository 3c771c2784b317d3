"""All the runs at once, with a Python loop over the rounds."""

import numpy as np


def ball(table, orders, scales):
    points = np.zeros((len(scales), len(orders), table.shape[1]), np.float32)
    losses = np.zeros(points.shape[:2])
    for t, rows in enumerate(orders.T, 1):
        grads = table[rows]
        losses += np.einsum("ksd,sd->ks", points, grads)
        points -= (scales / np.float32(t**0.5))[:, None, None] * grads
        points /= np.sqrt(np.maximum(np.einsum("ksd,ksd->ks", points, points), 1))[..., None]
    return losses


def logistic(signed, orders, scales, powers, adam):
    """`signed` has each row of features times its label."""
    points = np.zeros((len(orders), len(scales), signed.shape[1]), np.float32)
    first, second, losses = np.zeros_like(points), np.zeros_like(points), np.zeros(points.shape[:2])
    for t, rows in enumerate(orders.T, 1):
        x = signed[rows]
        margins = (points @ x[..., None])[..., 0]
        loss = np.logaddexp(0, -margins)
        losses += loss
        move = np.expm1(-loss)[..., None] * x[:, None]
        if adam:
            first += 0.1 * (move - first)
            second += 0.001 * (move * move - second)
            move = first / (1 - 0.9**t) / (np.sqrt(second / (1 - 0.999**t)) + 1e-8)
        points -= (scales * np.float32(t) ** -powers)[:, None] * move
    return losses.T
