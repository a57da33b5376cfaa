"""Trains the demo's digit classifier in NumPy, quantizes it, and writes digits.crossnn and seven.png beside this file.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak, UCI Machine
Learning Repository, CC BY 4.0): 1,797 pictures of 8x8 pixels. seven.png is one of those held out from training.
"""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_digits

import crossnn
from crossnn import layers

Array = NDArray[np.float32]

HERE = Path(__file__).parent
HELD_OUT, EPOCHS, BATCH, RATE = 360, 40, 32, 3e-3
SHAPES = {"first": (16, 3, 3, 1), "second": (32, 3, 3, 16), "dense": (10, 4 * 4 * 32)}


def patches(images: Array) -> Array:
    """Each 3x3 window as a row, so that a convolution is a matrix product."""
    windows = sliding_window_view(images, (3, 3), (1, 2))
    return windows.transpose(0, 1, 2, 4, 5, 3).reshape(*windows.shape[:3], -1)


def gradients(parameters: dict[str, Array], images: Array, labels: NDArray[np.int64]) -> dict[str, Array]:
    """Of the cross-entropy."""
    rows = {name: parameters[name].reshape(shape[0], -1) for name, shape in SHAPES.items()}
    seen = {"first": patches(images)}
    first = np.maximum(seen["first"] @ rows["first"].T + parameters["first bias"], 0)
    seen["second"] = patches(first)
    second = np.maximum(seen["second"] @ rows["second"].T + parameters["second bias"], 0)
    seen["dense"] = second.reshape(len(images), -1)
    logits = seen["dense"] @ rows["dense"].T + parameters["dense bias"]
    odds = np.exp(logits - logits.max(1, keepdims=True))

    errors = {"dense": (odds / odds.sum(1, keepdims=True) - np.eye(10)[labels]) / len(images)}
    errors["second"] = (errors["dense"] @ rows["dense"]).reshape(second.shape) * (second > 0)
    spread = np.zeros_like(first)
    for y, x in np.ndindex(3, 3):
        spread[:, y : y + 4, x : x + 4] += errors["second"] @ parameters["second"][:, y, x]
    errors["first"] = spread * (first > 0)

    found = {}
    for name, shape in SHAPES.items():
        error = errors[name].reshape(-1, shape[0])
        found[name] = (error.T @ seen[name].reshape(len(error), -1)).reshape(shape)
        found[f"{name} bias"] = error.sum(0)
    return found


def train(images: Array, labels: NDArray[np.int64], random: np.random.Generator) -> dict[str, Array]:
    """With RMSProp, at a rate that falls to zero."""
    parameters = {name: random.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape) for name, shape in SHAPES.items()}
    parameters |= {f"{name} bias": np.zeros(shape[0]) for name, shape in SHAPES.items()}
    squares = {name: np.ones_like(value) for name, value in parameters.items()}
    for epoch in range(EPOCHS):
        for batch in np.array_split(random.permutation(len(images)), len(images) // BATCH):
            for name, gradient in gradients(parameters, images[batch], labels[batch]).items():
                squares[name] = 0.9 * squares[name] + 0.1 * gradient**2
                parameters[name] -= RATE * (1 - epoch / EPOCHS) * gradient / (np.sqrt(squares[name]) + 1e-8)
    return {name: value.astype(np.float32) for name, value in parameters.items()}


def define(parameters: dict[str, Array]) -> crossnn.Network:
    network = crossnn.Network()
    x = network.add_input("image", (1, 8, 8, 1))
    for name in ("first", "second"):
        x = network.add(layers.Convolution2d(), x, parameters[name], parameters[f"{name} bias"], name=name)
        x = network.add(layers.Activation("relu"), x, name=f"{name}/relu")
    x = network.add(layers.Reshape((1, -1)), x, name="flatten")
    x = network.add(layers.FullyConnected(), x, parameters["dense"], parameters["dense bias"], name="dense")
    network.add_output("scores", network.add(layers.Softmax(), x, name="softmax"))
    return network


def main() -> None:
    digits, random = load_digits(), np.random.default_rng(0)
    order = random.permutation(len(digits.images))
    images, labels = (digits.images[order, ..., None] / 16).astype(np.float32), digits.target[order]
    network = define(train(images[HELD_OUT:], labels[HELD_OUT:], random))
    quantized = crossnn.quantize(network, {"image": images[HELD_OUT:]}).network
    quantized.save(HERE / "digits.crossnn")

    with crossnn.compile(quantized, backends="reference") as model:
        answers = model.run_many({"image": image[None]} for image in images[:HELD_OUT])
    right = sum(answer["scores"].argmax() == label for answer, label in zip(answers, labels, strict=False))
    print(f"In int8, {right} of {HELD_OUT} held-out digits are right.")
    seven = images[list(labels).index(7), ..., 0]
    Image.fromarray(np.round(seven * 255).astype(np.uint8)).save(HERE / "seven.png")


if __name__ == "__main__":
    main()
