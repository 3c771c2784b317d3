"""Each U as it is written on paper, in float64, from the features X and the slopes a so far."""

import numpy as np
from scipy.linalg import expm
from scipy.special import logsumexp


def quadratic(X, a, eta):
    return eta / 2 * (np.sum((a @ X) ** 2) - a**2 @ np.sum(X**2, 1))


def experts(X, a, eta, L=None):
    squares = np.sum(a**2) if L is None else L**2 * len(a)
    return (logsumexp(-eta * (a @ X)) - np.log(X.shape[1])) / eta - eta * squares / 2


def diagonal(X, a, radius, L=None):
    S, v = a @ X, (a**2 @ X**2 if L is None else L**2 * np.sum(X**2, 0))
    inner = -np.sqrt(np.maximum(2 * v - S**2, 0))
    return radius * np.sum(np.where(v < S**2, np.abs(S) - 2 * np.sqrt(v), inner))


def norm_adaptive(X, a, n, L):
    t = len(a)
    k = (np.sum(1 / np.arange(t + 1, n + 1)) - np.log(n)) / 2
    return L * (np.exp(k + np.sum((a @ X / L) ** 2) / (2 * max(t, 1))) - np.exp(0.5))


def matrix(X, a, eta, radius, rows, L=None):
    m = rows + X.shape[1] // rows
    H = np.zeros((len(a), m, m))
    H[:, :rows, rows:] = X.reshape(len(a), rows, m - rows)
    H += H.mT
    V = np.tensordot(a**2 if L is None else np.full_like(a, L**2 / 2), H @ H, 1)
    return radius / eta * np.log(np.trace(expm(eta * np.tensordot(a, H, 1) - eta**2 * V)) / m)


def vaw(X, y, ridge, Y):
    """For the loss `(p - y)^2`, which is twice ours."""
    A, b = ridge * np.eye(X.shape[1]) + X.T @ X, y @ X
    return b @ np.linalg.solve(A, b) - Y**2 * np.linalg.slogdet(A / ridge)[1]


def zigzag(S, Z, eta, q):
    beta, S, Z = max(q - 1, 1 / (q - 1)), np.abs(S), np.abs(Z)
    k = (beta / (beta + 1)) ** (q - 1)
    return eta * k * np.sum((S - beta * Z) * (S + Z) ** (q - 1), -1)
