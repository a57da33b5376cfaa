"""A PyArmNN program that runs seeded random layers. Usage: program.py MODULE BACKEND SEEDS OUT.npz

MODULE is pyarmnn, the real one, or crossnn.compat.pyarmnn.
"""

import importlib
import sys

import numpy as np

ann = importlib.import_module(sys.argv[1])
FLOAT, BYTE, INT = ann.DataType_Float32, ann.DataType_QAsymmU8, ann.DataType_Signed32
CASES = []


def described(kind, **fields):
    descriptor = getattr(ann, f"{kind}Descriptor")()
    for name, value in fields.items():
        setattr(descriptor, f"m_{name}", value)
    return descriptor


def info(shape, data_type=FLOAT, scale=0.0, offset=0):
    return ann.TensorInfo(ann.TensorShape(tuple(map(int, shape))), data_type, scale, offset)


class Trial:
    """One layer in one type. All of them go into one network."""

    def __init__(self, network, seed, data_type):
        self.network, self.rng, self.type = network, np.random.RandomState(seed), data_type
        self.layout = self.pick(ann.DataLayout_NHWC, ann.DataLayout_NCHW)
        self.batch, self.height, self.width, self.channels = (
            self.size(1, 2),
            self.size(4, 8),
            self.size(4, 8),
            self.size(1, 9),
        )

    def pick(self, *choices):
        return choices[self.rng.randint(len(choices))]

    def size(self, low, high):
        return int(self.rng.randint(low, high + 1))

    def image(self, height=None, width=None, channels=None, batch=None):
        sizes = (height or self.height, width or self.width)
        first, channels = batch or self.batch, channels or self.channels
        return (first, *sizes, channels) if self.layout == ann.DataLayout_NHWC else (first, channels, *sizes)

    def info(self, shape, scale=0.03125):
        return info(shape, self.type, scale, 120) if self.type == BYTE else info(shape)

    def data(self, shape, low=-3.0, high=3.0, scale=0.03125):
        values = self.rng.uniform(low, high, shape)
        return self.info(shape, scale), (values / scale + 120).astype(np.uint8) if self.type == BYTE else values.astype(
            "f4"
        )

    def weights(self, shape, low=-1.0, high=1.0):
        return ann.ConstTensor(*self.data(shape, low, high, 1 / 64))

    def bias(self, count):
        if self.type == FLOAT:
            return self.weights((count,))
        return ann.ConstTensor(info((count,), INT, 0.03125 / 64), self.rng.randint(-999, 999, count).astype(np.int32))

    def window(self, has_dilation=False):
        """The descriptor's fields, the window's size, and the output's."""
        fields, sizes, outputs = {"DataLayout": self.layout}, [], []
        for axis, before, after, length in (("Y", "Top", "Bottom", self.height), ("X", "Left", "Right", self.width)):
            size, stride = self.size(2, 3), self.size(1, 2)
            dilation = self.size(1, 2) if has_dilation and size == 2 else 1
            fields |= {f"Stride{axis}": stride, f"Pad{before}": self.size(0, 1), f"Pad{after}": self.size(0, 1)}
            fields |= {f"Dilation{axis}": dilation} if has_dilation else {}
            sizes.append(size)
            outputs.append(
                (length + fields[f"Pad{before}"] + fields[f"Pad{after}"] - (size - 1) * dilation - 1) // stride + 1
            )
        return fields, sizes, outputs


def case(*types):
    def register(make):
        CASES.extend((make, data_type) for data_type in types or (FLOAT, BYTE))

    return register


@case()
def activation(t):
    for name in ("Sigmoid", "TanH", "Linear", "ReLu", "BoundedReLu", "SoftReLu", "LeakyReLu", "Abs", "Sqrt", "Square"):
        function = getattr(ann, f"ActivationFunction_{name}")
        descriptor = described("Activation", Function=function, A=t.rng.uniform(0.2, 2), B=t.rng.uniform(-1, 0.2))
        yield t.network.AddActivationLayer(descriptor), [t.data(t.image(), -3 * (name != "Sqrt"))], [t.info(t.image())]


@case()
def arithmetic(t):
    for name in ("Addition", "Subtraction", "Multiplication", "Division", "Maximum", "Minimum", "Prelu"):
        operands = [t.data(t.image()), t.data(t.image(1, 1, batch=1), 0.5, 2)]
        yield getattr(t.network, f"Add{name}Layer")(), operands, [t.info(t.image(), 0.05)]
    for operation in range(5):
        layer = t.network.AddElementwiseUnaryLayer(ann.ElementwiseUnaryDescriptor(operation))
        yield layer, [t.data(t.image(), 0.1)], [t.info(t.image())]


@case(FLOAT)
def conversions(t):
    codes, values = info(t.image(), BYTE, 0.02, 100), t.data(t.image())
    yield t.network.AddFloorLayer(), [values], [values[0]]
    yield t.network.AddQuantizeLayer(), [values], [codes]
    yield t.network.AddDequantizeLayer(), [(codes, t.rng.randint(0, 256, t.image()).astype(np.uint8))], [values[0]]
    yield t.network.AddFillLayer(ann.FillDescriptor(2.5)), [(info((4,), INT), np.int32(t.image()))], [values[0]]


@case()
def filters(t):
    (fields, size, output), count = t.window(has_dilation=True), t.size(1, 9)
    weights = t.weights(t.image(*size, batch=count))
    layer = t.network.AddConvolution2dLayer(
        described("Convolution2d", BiasEnabled=True, **fields), weights, t.bias(count)
    )
    yield layer, [t.data(t.image())], [t.info(t.image(*output, count), 0.2)]

    multiplier = t.size(1, 3)
    weights, descriptor = t.weights((multiplier, t.channels, *size)), described("DepthwiseConvolution2d", **fields)
    result = t.info(t.image(*output, multiplier * t.channels), 0.1)
    yield t.network.AddDepthwiseConvolution2dLayer(descriptor, weights), [t.data(t.image())], [result]

    fields, size, _ = t.window()
    t.batch = 1  # For more images, Arm NN 20.08 infers the wrong number of channels.
    height = (t.height - 1) * fields["StrideY"] + size[0] - fields["PadTop"] - fields["PadBottom"]
    width = (t.width - 1) * fields["StrideX"] + size[1] - fields["PadLeft"] - fields["PadRight"]
    descriptor, weights = (
        described("TransposeConvolution2d", BiasEnabled=True, **fields),
        t.weights(t.image(*size, batch=count)),
    )
    layer = t.network.AddTransposeConvolution2dLayer(descriptor, weights, t.bias(count))
    yield layer, [t.data(t.image())], [t.info(t.image(height, width, count), 0.2)]

    for transposed in (False, True):
        descriptor = described("FullyConnected", BiasEnabled=True, TransposeWeightMatrix=transposed)
        weights = t.weights((count, t.height) if transposed else (t.height, count))
        layer = t.network.AddFullyConnectedLayer(descriptor, weights, t.bias(count))
        yield layer, [t.data((t.batch, t.height))], [t.info((t.batch, count), 0.1)]


@case()
def pooling(t):
    for algorithm in range(3):
        fields, size, output = t.window()
        descriptor = described(
            "Pooling2d", PoolType=algorithm, PoolHeight=size[0], PoolWidth=size[1], PaddingMethod=t.size(0, 1), **fields
        )
        yield t.network.AddPooling2dLayer(descriptor), [t.data(t.image())], [t.info(t.image(*output))]


@case()
def normalization(t):
    x, same, layout = t.data(t.image()), [t.info(t.image())], {"DataLayout": t.layout}
    statistics = [t.weights((t.channels,), low) for low in (-1, 0.5, -1, -1)]
    yield t.network.AddBatchNormalizationLayer(described("BatchNormalization", **layout), *statistics), [x], same
    yield t.network.AddL2NormalizationLayer(described("L2Normalization", **layout)), [x], same
    descriptor = described("Normalization", NormSize=t.pick(3, 5), Alpha=0.3, Beta=0.6, K=1.5, **layout)
    yield t.network.AddNormalizationLayer(descriptor), [x], same
    scores = [info(t.image(), BYTE, 1 / 256, 0)] if t.type == BYTE else same
    yield t.network.AddSoftmaxLayer(described("Softmax", Beta=0.7)), [x], scores
    if t.type == FLOAT:
        yield t.network.AddLogSoftmaxLayer(described("Softmax", Axis=t.size(-4, 3))), [x], same
        yield (
            t.network.AddInstanceNormalizationLayer(described("InstanceNormalization", Gamma=2, Beta=1, **layout)),
            [x],
            same,
        )


@case()
def images(t):
    x, size, layout = t.data(t.image()), (t.size(2, 11), t.size(2, 11)), {"DataLayout": t.layout}
    for method in range(2):
        descriptor = described("Resize", Method=method, TargetHeight=size[0], TargetWidth=size[1], **layout)
        yield t.network.AddResizeLayer(descriptor), [x], [t.info(t.image(*size))]
    wide, deep, many = t.image(4, 6), t.image(2, 3, 4 * t.channels), t.image(3, 2, batch=6 * t.batch)
    yield t.network.AddSpaceToDepthLayer(ann.SpaceToDepthDescriptor(2, t.layout)), [t.data(wide)], [t.info(deep)]
    yield t.network.AddDepthToSpaceLayer(ann.DepthToSpaceDescriptor(2, t.layout)), [t.data(deep)], [t.info(wide)]
    blocks, margins = {"BlockShape": [2, 3], **layout}, [(1, 1), (0, 0)]
    yield (
        t.network.AddSpaceToBatchNdLayer(described("SpaceToBatchNd", PadList=margins, **blocks)),
        [t.data(wide)],
        [t.info(many)],
    )
    yield (
        t.network.AddBatchToSpaceNdLayer(described("BatchToSpaceNd", Crops=margins, **blocks)),
        [t.data(many)],
        [t.info(wide)],
    )


@case()
def movement(t):
    shape, axis, network = (t.batch, t.height, t.width), t.size(0, 2), t.network
    x, mappings = t.data(shape), tuple(t.rng.permutation(3).tolist())
    flat = (int(np.prod(shape)),)
    yield network.AddReshapeLayer(ann.ReshapeDescriptor(ann.TensorShape(flat))), [x], [t.info(flat)]
    permuted = [shape[mappings.index(index)] for index in range(3)]
    yield network.AddPermuteLayer(ann.PermuteDescriptor(ann.PermutationVector(mappings))), [x], [t.info(permuted)]
    yield network.AddPadLayer(ann.PadDescriptor([(0, 1), (2, 0), (1, 1)], 7.0)), [x], [t.info(np.add(shape, (1, 2, 2)))]
    yield network.AddSliceLayer(ann.SliceDescriptor([0, 1, 2], [1, 3, 2])), [x], [t.info((1, 3, 2))]
    yield (
        network.AddStridedSliceLayer(ann.StridedSliceDescriptor([0, 3, 0], [1, 0, 4], [1, -1, 2])),
        [x],
        [t.info((1, 3, 2))],
    )
    kept = shape[:axis] + shape[axis + 1 :]
    yield network.AddMeanLayer(ann.MeanDescriptor([axis], False)), [x], [t.info(kept)]
    yield network.AddArgMinMaxLayer(described("ArgMinMax", Function=t.size(0, 1), Axis=axis)), [x], [info(kept, INT)]
    # Arm NN 20.08 stacks along axis 0 as if every type were float32, and overruns its output.
    new_axis = axis if t.type == FLOAT else axis + 1
    stacked = (*shape[:new_axis], 2, *shape[new_axis:])
    yield (
        network.AddStackLayer(ann.StackDescriptor(new_axis, 2, ann.TensorShape(shape))),
        [x, t.data(shape)],
        [t.info(stacked)],
    )
    doubled = [length * (1 + (index == axis)) for index, length in enumerate(shape)]
    origins = ann.CreateDescriptorForConcatenation([ann.TensorShape(shape)] * 2, axis)
    yield network.AddConcatLayer(origins), [x, t.data(shape)], [t.info(doubled)]
    views = ann.SplitterDescriptor(2, 3)
    for view, index in np.ndindex(2, 3):
        views.SetViewSize(view, index, shape[index])
    views.SetViewOriginCoord(1, axis, shape[axis])
    yield network.AddSplitterLayer(views), [t.data(doubled)], [t.info(shape)] * 2
    indices = (info((3,), INT), t.rng.randint(0, t.height, 3).astype(np.int32))
    yield network.AddGatherLayer(ann.GatherDescriptor(0)), [t.data(shape[1:]), indices], [t.info((3, t.width))]


@case(FLOAT)
def lstm(t):
    cifg, peephole, projection, norm = (bool(t.size(0, 1)) for _ in range(4))
    units, width = 4, 3 if projection else 4
    descriptor = described(
        "Lstm", CifgEnabled=cifg, PeepholeEnabled=peephole, ProjectionEnabled=projection, LayerNormEnabled=norm
    )
    descriptor.m_ActivationFunc, descriptor.m_ClippingThresCell = t.pick(1, 4, 6), t.pick(0.0, 1.5)
    shapes = {"ProjectionWeights": (width, units), "ProjectionBias": (width,)} if projection else {}
    for gate in ("Input", "Forget", "Cell", "Output")[cifg:]:
        shapes |= {f"InputTo{gate}Weights": (units, 5), f"RecurrentTo{gate}Weights": (units, width)}
        shapes |= {"CellBias" if gate == "Cell" else f"{gate}GateBias": (units,)}
        shapes |= {f"CellTo{gate}Weights": (units,)} if peephole and gate != "Cell" else {}
        shapes |= {f"{gate}LayerNormWeights": (units,)} if norm else {}
    parameters, weights = ann.LstmInputParams(), {name: t.weights(shape) for name, shape in shapes.items()}
    for name, tensor in weights.items():
        setattr(parameters, f"m_{name}", tensor)
    hidden, cell, scratch = (t.batch, width), (t.batch, units), (t.batch, units * (4 - cifg))
    layer = t.network.AddLstmLayer(descriptor, parameters)
    layer.GetOutputSlot(0).SetTensorInfo(info(scratch))
    yield layer, [t.data((t.batch, 5)), t.data(hidden), t.data(cell)], [None, info(hidden), info(cell), info(hidden)]


def main():
    network, inputs, outputs, names = ann.INetwork(), [], [], []
    for seed in range(int(sys.argv[3])):
        for make, data_type in CASES:
            for number, (layer, operands, results) in enumerate(make(Trial(network, seed, data_type))):
                for slot, (stated, values) in enumerate(operands):
                    source = network.AddInputLayer(len(inputs)).GetOutputSlot(0)
                    source.SetTensorInfo(stated)
                    source.Connect(layer.GetInputSlot(slot))
                    inputs += ann.make_input_tensors([(len(inputs), stated)], [values])
                for slot, stated in enumerate(results):
                    if stated:
                        layer.GetOutputSlot(slot).SetTensorInfo(stated)
                        layer.GetOutputSlot(slot).Connect(network.AddOutputLayer(len(outputs)).GetInputSlot(0))
                        outputs += ann.make_output_tensors([(len(outputs), stated)])
                        names.append(f"{make.__name__} {number}, slot {slot}, type {data_type}, seed {seed}")
    runtime = ann.IRuntime(ann.CreationOptions())
    optimized, _ = ann.Optimize(network, [ann.BackendId(sys.argv[2])], runtime.GetDeviceSpec(), ann.OptimizerOptions())
    network_id, _ = runtime.LoadNetwork(optimized)
    runtime.EnqueueWorkload(network_id, inputs, outputs)
    np.savez(sys.argv[4], **dict(zip(names, ann.workload_tensors_to_ndarray(outputs), strict=True)))


main()
