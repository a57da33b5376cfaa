"""Seeded graphs of image layers, in which the optimizer finds much to do."""

import numpy as np

from crossnn import InputError, Network, Quantization, layers


class _Graph:
    def __init__(self, seed, dtype):
        self.rng, self.network, self.dtype = np.random.default_rng(seed), Network(), dtype
        self.layout = self.pick("NHWC", "NCHW")
        self.axis = self.layout.index("C")
        shape = self.ordered(self.pick(1, 2), self.pick(3, 4, 9, 16), *self.rng.integers(5, 12, 2))
        self.tensors = [self.network.add_input("x", shape, dtype, self.quantization())]

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def ordered(self, first, channels, height, width):
        return (first, height, width, channels) if self.layout == "NHWC" else (first, channels, height, width)

    def quantization(self):
        if self.dtype == "float32":
            return None
        return Quantization(self.rng.uniform(0.02, 0.06), self.rng.integers(-20, 20) + 128 * (self.dtype == "uint8"))

    def constant(self, shape, spread=1.0):
        if self.dtype == "float32":
            return self.network.add_constant(self.rng.uniform(-spread, spread, shape))
        codes = self.rng.integers(-127, 128, shape) + 128 * (self.dtype == "uint8")
        return self.network.add_constant(
            codes.astype(self.dtype), Quantization(spread / 127, 128 * (self.dtype == "uint8"))
        )

    def rescaled(self, layer, *inputs):
        return self.network.add(layer, *inputs, quantization=self.quantization())

    def window(self):
        return {"stride": self.pick(1, 1, 2), "padding": self.pick("same", "valid"), "layout": self.layout}

    def convolution(self, x):
        size, depth = self.pick(1, 3), x.shape[self.axis]
        weights = self.constant(self.ordered(self.pick(3, 8, 17), depth, size, size), 2 / size / depth**0.5)
        return self.rescaled(layers.Convolution2d(**self.window()), x, weights)

    def depthwise(self, x):
        weights = self.constant((1, 3, 3, x.shape[self.axis] * self.pick(1, 1, 2)), 0.6)
        return self.rescaled(layers.DepthwiseConvolution2d(**self.window()), x, weights)

    def pool(self, x):
        return self.network.add(layers.Pooling2d(self.pick("max", "average"), 2, **self.window()), x)

    def pad(self, x):
        return self.network.add(layers.Pad(self.ordered((0, 0), (0, 0), (1, 0), (1, 2)), value=self.pick(0, 0, 1)), x)

    def activation(self, x):
        return self.network.add(layers.Activation(self.pick("relu", "relu6", "tanh", "hard_swish", "leaky_relu")), x)

    def scale(self, x):
        operator = self.pick("add", "multiply", "subtract")
        operands = [x, self.constant(self.ordered(1, x.shape[self.axis], 1, 1))]
        return self.rescaled(layers.ElementwiseBinary(operator), *operands[:: self.pick(1, -1)])

    def join(self, x):
        other = self.pick(*(tensor for tensor in self.tensors if tensor.shape == x.shape))
        return self.rescaled(self.pick(layers.Addition(), layers.Addition(), layers.Concat(axis=self.axis)), x, other)

    def split(self, x):
        return self.pick(*self.network.add_many(layers.Splitter(self.pick(1, 2, 3), (2, -1)), x))

    def transpose(self, x):
        return self.network.add(layers.Transpose((0, *self.rng.permutation([1, 2, 3]).tolist())), x)


def random_graph(seed, dtype, size=12):
    graph = _Graph(seed, dtype)
    makers = [graph.convolution, graph.convolution, graph.depthwise, graph.pool, graph.pad, graph.activation]
    makers += [graph.scale, graph.join, graph.join, graph.split, graph.transpose]
    while len(graph.tensors) <= size:
        try:
            made = graph.pick(*makers)(graph.pick(*graph.tensors[-2:], *graph.tensors[-1:] * 3))
        except InputError:
            continue  # The window or the parts do not fit.
        graph.tensors += [made] * (made.info.size > 0)
    graph.network.add_output("last", graph.tensors[-1])
    graph.network.add_output("inner", graph.pick(*graph.tensors[1:-1]))
    return graph.network
