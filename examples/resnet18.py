"""Defines ResNet-18 with the Network API, from the weights of timm/resnet18.a1_in1k, and classifies a photograph.

    python examples/resnet18.py [--device ssh://pi@kitchen] [--picture cat.jpg] [--save resnet18.crossnn]

It needs huggingface_hub, and scikit-image for the default picture, a cat.
"""

import argparse
from collections.abc import Mapping

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import crossnn
from crossnn import Tensor, layers

# As it was trained, for pixels from 0 to 255.
MEAN, DEVIATION = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])


def resnet18(weights: Mapping[str, NDArray[np.float32]]) -> crossnn.Network:
    """In PyTorch's own layout. The optimizer moves the channels last, and folds each batch norm away."""
    net = crossnn.Network()

    def convolution(x: Tensor, name: str, norm: str, stride: int = 1) -> Tensor:
        kernel = weights[f"{name}.weight"]
        layer = layers.Convolution2d(stride=stride, padding=kernel.shape[-1] // 2, layout="NCHW")
        statistics = (weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var"))
        return net.add(layers.BatchNormalization(axis=1), net.add(layer, x, kernel, name=name), *statistics, name=norm)

    def relu(x: Tensor) -> Tensor:
        return net.add(layers.Activation("relu"), x)

    x = relu(convolution(net.add_input("image", (1, 3, 224, 224)), "conv1", "bn1", stride=2))
    x = net.add(layers.Pooling2d("max", size=3, stride=2, padding=1, layout="NCHW"), x, name="maxpool")
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = relu(convolution(x, f"{block}.conv1", f"{block}.bn1", stride=1 + shrinks))
        y = convolution(y, f"{block}.conv2", f"{block}.bn2")
        if shrinks:
            x = convolution(x, f"{block}.downsample.0", f"{block}.downsample.1", stride=2)
        x = relu(net.add(layers.Addition(), x, y, name=f"{block}.add"))
    x = net.add(layers.Mean(axes=(2, 3)), x, name="global_pool")
    net.add_output("logits", net.add(layers.FullyConnected(), x, weights["fc.weight"], weights["fc.bias"], name="fc"))
    return net


def pretrained() -> crossnn.Network:
    return resnet18(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))


def prepared(picture: Image.Image) -> NDArray[np.float32]:
    pixels = np.asarray(ImageOps.fit(picture.convert("RGB"), (224, 224)), np.float32)
    return ((pixels - MEAN) / DEVIATION).transpose(2, 0, 1)[None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="local")
    parser.add_argument("--picture")
    parser.add_argument("--save", help="only write the network to this file")
    arguments, network = parser.parse_args(), pretrained()
    if arguments.save:
        network.save(arguments.save)
        return
    if arguments.picture:
        picture = Image.open(arguments.picture)
    else:
        from skimage import data

        picture = Image.fromarray(data.chelsea())
    with crossnn.compile(network, device=arguments.device) as model:
        [logits] = model.run({"image": prepared(picture)})["logits"]
    for index in np.argsort(-logits)[:5]:
        print(f"{logits[index]:6.2f}  ImageNet class {index}")


if __name__ == "__main__":
    main()
