"""Labels as users write them, turned into what a loss takes."""

import numpy as np

from olo_jax.costs import Loss
from olo_jax.errors import InputError


def encode_labels(labels: np.ndarray, loss: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """A vector of labels as numbers, signs or one-hot rows, and a remark if that took a mapping."""
    wanted = Loss.kinds[loss].labels
    numeric = labels.dtype.kind in "fiub"
    if numeric and not np.isfinite(labels).all():
        raise InputError(f"the label of row {np.argmin(np.isfinite(labels)) + 1} is not finite.")
    if wanted == "numbers" and not numeric:
        raise InputError(
            f"the {loss} loss needs numbers as labels, got {str(labels[0])!r}. "
            'For classes, use the loss "logistic", "hinge" or "softmax".'
        )
    if wanted == "numbers" or (wanted == "signs" and numeric and np.isin(labels, [-1, 1]).all()):
        return labels.astype(np.float64), ()

    classes, index = np.unique(labels if numeric else labels.astype(str), return_inverse=True)
    names = [f"{name:g}" if numeric else str(name) for name in classes]
    shown = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
    if wanted == "signs":
        if len(classes) != 2:
            raise InputError(
                f"the {loss} loss needs two classes, but the labels have {len(classes)}: {shown}. "
                'Check the target, or use the loss "softmax" or "square".'
            )
        return 2.0 * index - 1, (f"labels: {names[0]} is -1 and {names[1]} is +1",)
    if len(classes) < 2 or (labels.dtype.kind == "f" and (classes % 1).any()):
        raise InputError(
            f"the {loss} loss needs two or more classes, got the labels {shown}. "
            'Check the target, or use the loss "square".'
        )
    return np.eye(len(classes))[index], (f"labels: {len(classes)} classes, in the order {shown}",)
