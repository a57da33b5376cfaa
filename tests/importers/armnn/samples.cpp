// Writes a sample of every layer that this version of Arm NN serializes, into the current folder.
// Usage: samples FOLDER_OF_THE_CPUREF_BACKEND
#include "samples.hpp"

// `call` adds the layer to `s`; the rest are the arguments of Sample::write.
#define SAMPLE(name, call, ...)                                                                                        \
    do {                                                                                                               \
        Sample s(name);                                                                                                \
        s.write(s->call, __VA_ARGS__);                                                                                 \
    } while (0)

#if WEIGHTS_ARE_INPUTS
#define FILTER(name, add, descriptor, input, filter, bias, output)                                                     \
    SAMPLE(name, add(descriptor), {input, fixed(filter), fixed(bias)}, {output})
#else
#define FILTER(name, add, descriptor, input, filter, bias, output)                                                     \
    SAMPLE(name, add(descriptor, s.weights(filter), Optional<ConstTensor>(s.weights(bias))), {input}, {output})
#endif

constexpr DataType U8 = DataType::QAsymmU8, S8 = DataType::QAsymmS8, INT = DataType::Signed32;

static std::string numbered(const std::string &name, int number) { return name + "_" + std::to_string(number); }

static TensorShape image(DataLayout layout, unsigned height, unsigned width, unsigned channels, unsigned batch = 1) {
    if (layout == DataLayout::NHWC) return {batch, height, width, channels};
    return {batch, channels, height, width};
}

template <typename Descriptor> static Descriptor uneven_window(DataLayout layout) {
    Descriptor window;
    window.m_PadLeft = 1, window.m_PadRight = 0, window.m_PadTop = 2, window.m_PadBottom = 1;
    window.m_StrideX = 1, window.m_StrideY = 2;
    window.m_DataLayout = layout;
    return window;
}

static void elementwise() {
    const auto same = result({2, 3});
    for (int function = 0; function <= static_cast<int>(ActivationFunction::HardSwish); function++) {
        const ActivationDescriptor activation(static_cast<ActivationFunction>(function), 0.75f, -0.5f);
        const double low = activation.m_Function == ActivationFunction::Sqrt ? 0 : -4;
        // The serializer has no case for SoftReLu, and writes it as Sigmoid.
        if (activation.m_Function != ActivationFunction::SoftReLu)
            SAMPLE(numbered("activation", function), AddActivationLayer(activation), {floats({2, 3}, low, 4)}, {same});
    }
    SAMPLE("activation_uint8", AddActivationLayer({ActivationFunction::BoundedReLu, 6, 0}), {uint8s({9}, 0.1f, 100)},
           {result({9}, U8, 0.05f, 3)});
    for (int operation = 0; operation < 5; operation++)
        SAMPLE(numbered("unary", operation), AddElementwiseUnaryLayer(static_cast<UnaryOperation>(operation)),
               {floats({2, 3}, 0.1, 2)}, {same});
    for (int operation = 0; operation < 6; operation++)
        SAMPLE(numbered("comparison", operation), AddComparisonLayer(static_cast<ComparisonOperation>(operation)),
               {int32s({4, 6}, 0, 0, 3), int32s({4, 6}, 0, 0, 3)}, {result({4, 6}, DataType::Boolean)});
    SAMPLE("addition", AddAdditionLayer(), {floats({2, 3}), fixed(floats({1, 3}))}, {same});
    SAMPLE("addition_int8", AddAdditionLayer(), {int8s({9}, 0.1f, 4), int8s({9}, 0.2f, -9)},
           {result({9}, S8, 0.3f, 2)});
    SAMPLE("subtraction", AddSubtractionLayer(), {floats({2, 3}), floats({2, 1})}, {same});
    SAMPLE("multiplication", AddMultiplicationLayer(), {floats({2, 3}), floats({2, 3})}, {same});
    SAMPLE("division", AddDivisionLayer(), {floats({2, 3}), floats({2, 3}, 1, 2)}, {same});
    SAMPLE("maximum", AddMaximumLayer(), {floats({2, 3}), floats({2, 3})}, {same});
    SAMPLE("minimum", AddMinimumLayer(), {floats({2, 3}), floats({2, 3})}, {same});
    SAMPLE("floor", AddFloorLayer(), {floats({2, 3})}, {same});
    SAMPLE("prelu", AddPreluLayer(), {floats({2, 3}), fixed(floats({1, 3}))}, {same});
    SAMPLE("quantize", AddQuantizeLayer(), {floats({9})}, {result({9}, U8, 0.02f, 120)});
    SAMPLE("dequantize", AddDequantizeLayer(), {int8s({2, 3}, 0.1f, 5)}, {same});
#if HAS_LAYERS_OF_2023
    for (int operation = 6; operation < 9; operation++)
        SAMPLE(numbered("unary", operation), AddElementwiseUnaryLayer(static_cast<UnaryOperation>(operation)),
               {floats({2, 3}, 0.1, 2)}, {same});
    for (int operation = 0; operation < 8; operation++)
        SAMPLE(numbered("binary", operation), AddElementwiseBinaryLayer(static_cast<BinaryOperation>(operation)),
               {floats({2, 3}, 0.1, 2), floats({1, 3}, 0.1, 2)}, {same});
    for (int operation = 0; operation < 2; operation++)
        SAMPLE(numbered("logical", operation), AddLogicalBinaryLayer(static_cast<LogicalBinaryOperation>(operation)),
               {booleans({12}), booleans({12})}, {result({12}, DataType::Boolean)});
    SAMPLE("not", AddElementwiseUnaryLayer(UnaryOperation::LogicalNot), {booleans({9})},
           {result({9}, DataType::Boolean)});
    SAMPLE("cast_to_float", AddCastLayer(), {int32s({2, 3}, 1)}, {same});
    SAMPLE("cast_codes", AddCastLayer(), {uint8s({2, 3}, 0.5f, 7)}, {same});
#endif
}

static void filters(DataLayout layout, const std::string &suffix) {
    auto convolution = uneven_window<Convolution2dDescriptor>(layout);
    convolution.m_DilationX = 2, convolution.m_BiasEnabled = true;
    const TensorShape in = image(layout, 6, 5, 3), out = image(layout, 4, 4, 6), filter = image(layout, 3, 2, 3, 6);
    FILTER("convolution" + suffix, AddConvolution2dLayer, convolution, floats(in), floats(filter), floats({6}),
           result(out));
    FILTER("convolution_uint8" + suffix, AddConvolution2dLayer, convolution, uint8s(in, 0.1f, 120),
           uint8s(filter, 0.02f, 131), int32s({6}, 0.002f), result(out, U8, 0.7f, 125));

    auto depthwise = uneven_window<DepthwiseConvolution2dDescriptor>(layout);
    depthwise.m_DilationX = 2, depthwise.m_BiasEnabled = true;
    const TensorShape taps = WEIGHTS_ARE_INPUTS ? TensorShape{1, 3, 2, 6} : TensorShape{2, 3, 3, 2};
    FILTER("depthwise" + suffix, AddDepthwiseConvolution2dLayer, depthwise, floats(in), floats(taps), floats({6}),
           result(out));

    const std::vector<float> scales{0.01f, 0.02f, 0.03f, 0.015f, 0.025f, 0.005f};
    Operand per_channel = int8s(filter, 1, 0), bias = int32s({6}, 1);
    per_channel.info = TensorInfo(filter, DataType::QSymmS8, scales, 0);
    bias.info = TensorInfo({6}, INT, scales, 0);
    FILTER("convolution_per_channel" + suffix, AddConvolution2dLayer, convolution, int8s(in, 1, 3), per_channel, bias,
           result(out, S8, 7, -2));

    auto transposed = uneven_window<TransposeConvolution2dDescriptor>(layout);
    transposed.m_BiasEnabled = true;
    SAMPLE("transpose_convolution" + suffix,
           AddTransposeConvolution2dLayer(transposed, s.weights(floats(filter)),
                                          Optional<ConstTensor>(s.weights(floats({6})))),
           {floats(in)}, {result(image(layout, 10, 5, 6))});
}

static void products() {
    FullyConnectedDescriptor dense;
    dense.m_BiasEnabled = true;
    FILTER("dense", AddFullyConnectedLayer, dense, floats({2, 2, 3, 1}), floats({6, 4}), floats({4}), result({2, 4}));
    dense.m_TransposeWeightMatrix = true;
    FILTER("dense_uint8", AddFullyConnectedLayer, dense, uint8s({2, 6}, 0.1f, 120), uint8s({4, 6}, 0.02f, 130),
           int32s({4}, 0.002f), result({2, 4}, U8, 0.4f, 128));
#if HAS_LAYERS_OF_2023
    SAMPLE("matmul", AddBatchMatMulLayer(BatchMatMulDescriptor(true, true)), {floats({2, 4, 3}), floats({1, 5, 4})},
           {result({2, 3, 5})});
    SAMPLE("matmul_nhwc",
           AddBatchMatMulLayer(BatchMatMulDescriptor(false, false, false, false, DataLayout::NHWC, DataLayout::NHWC)),
           {floats({1, 3, 4, 2}), floats({1, 4, 5, 2})}, {result({1, 3, 5, 2})});
    for (DataLayout layout : {DataLayout::NDHWC, DataLayout::NCDHW}) {
        const bool last = layout == DataLayout::NDHWC;
        const TensorShape in = last ? TensorShape{1, 3, 6, 5, 2} : TensorShape{1, 2, 3, 6, 5};
        const TensorShape out = last ? TensorShape{1, 3, 4, 5, 2} : TensorShape{1, 2, 3, 4, 5};
        auto convolution = uneven_window<Convolution3dDescriptor>(layout);
        convolution.m_PadFront = 1, convolution.m_StrideZ = 1, convolution.m_BiasEnabled = true;
        FILTER(numbered("convolution3d", last), AddConvolution3dLayer, convolution, floats(in), floats({2, 3, 2, 2, 2}),
               floats({2}), result(out));
        auto pooling = uneven_window<Pooling3dDescriptor>(layout);
        pooling.m_PadFront = 1, pooling.m_StrideZ = 1, pooling.m_PoolType = PoolingAlgorithm::Average;
        pooling.m_PoolDepth = 2, pooling.m_PoolHeight = 3, pooling.m_PoolWidth = 2;
        SAMPLE(numbered("pooling3d", last), AddPooling3dLayer(pooling), {floats(in)}, {result(out)});
    }
#endif
}

static void pools(DataLayout layout, const std::string &suffix) {
    for (int variant = 0; variant < 12; variant++) {
        auto pooling = uneven_window<Pooling2dDescriptor>(layout);
        pooling.m_PadTop = 1, pooling.m_PoolHeight = 3, pooling.m_PoolWidth = 2;
        pooling.m_PoolType = static_cast<PoolingAlgorithm>(variant % 3);
        pooling.m_PaddingMethod = static_cast<PaddingMethod>(variant / 3 % 2);
        pooling.m_OutputShapeRounding = static_cast<OutputShapeRounding>(variant / 6);
        SAMPLE(numbered("pooling" + suffix, variant), AddPooling2dLayer(pooling), {floats(image(layout, 6, 5, 2))},
               {result(image(layout, 3 + variant / 6, 5, 2))});
    }
    Pooling2dDescriptor global;
    global.m_PoolType = PoolingAlgorithm::Average, global.m_PoolHeight = 3, global.m_PoolWidth = 4;
    global.m_DataLayout = layout;
    SAMPLE("global_pooling" + suffix, AddPooling2dLayer(global), {uint8s(image(layout, 3, 4, 2), 0.1f, 9)},
           {result(image(layout, 1, 1, 2), U8, 0.08f, 3)});
}

static void images(DataLayout layout, const std::string &suffix) {
    const TensorShape in = image(layout, 4, 6, 8);
    for (int variant = 0; variant < 6; variant++) {
        ResizeDescriptor resize;
        resize.m_TargetHeight = 7, resize.m_TargetWidth = 5, resize.m_DataLayout = layout;
        resize.m_Method = static_cast<ResizeMethod>(variant % 2);
        resize.m_AlignCorners = variant / 2 == 1, resize.m_HalfPixelCenters = variant / 2 == 2;
        SAMPLE(numbered("resize" + suffix, variant), AddResizeLayer(resize), {floats(in)},
               {result(image(layout, 7, 5, 8))});
    }
    for (int within = 0; within < 2; within++) {
        NormalizationDescriptor response;
        response.m_NormChannelType = static_cast<NormalizationAlgorithmChannel>(within), response.m_DataLayout = layout;
        response.m_NormSize = 3, response.m_Alpha = 0.3f, response.m_Beta = 0.6f, response.m_K = 1.5f;
        if (!within || layout == DataLayout::NCHW) // CpuRef 20.08 has no other.
            SAMPLE(numbered("normalization" + suffix, within), AddNormalizationLayer(response), {floats(in)},
                   {result(in)});
    }
    BatchNormalizationDescriptor batch;
    batch.m_DataLayout = layout, batch.m_Eps = 0.1f;
    SAMPLE("batch_normalization" + suffix,
           AddBatchNormalizationLayer(batch, s.weights(floats({8})), s.weights(floats({8}, 0.5, 2)),
                                      s.weights(floats({8})), s.weights(floats({8}))),
           {floats(in)}, {result(in)});
    InstanceNormalizationDescriptor instance;
    instance.m_DataLayout = layout, instance.m_Gamma = 2, instance.m_Beta = 0.5f, instance.m_Eps = 0.1f;
    SAMPLE("instance_normalization" + suffix, AddInstanceNormalizationLayer(instance), {floats(in)}, {result(in)});
    L2NormalizationDescriptor l2;
    l2.m_DataLayout = layout, l2.m_Eps = 9;
    SAMPLE("l2_normalization" + suffix, AddL2NormalizationLayer(l2), {floats(in)}, {result(in)});
    SAMPLE("space_to_depth" + suffix, AddSpaceToDepthLayer({2, layout}), {floats(in)},
           {result(image(layout, 2, 3, 32))});
    SAMPLE("depth_to_space" + suffix, AddDepthToSpaceLayer({2, layout}), {floats(in)},
           {result(image(layout, 8, 12, 2))});
    SpaceToBatchNdDescriptor to_batch({2, 3}, {{1, 1}, {3, 0}});
    BatchToSpaceNdDescriptor to_space({2, 3}, {{1, 1}, {3, 0}});
    to_batch.m_DataLayout = to_space.m_DataLayout = layout;
    SAMPLE("space_to_batch" + suffix, AddSpaceToBatchNdLayer(to_batch), {floats(in)},
           {result(image(layout, 3, 3, 8, 6))});
    SAMPLE("batch_to_space" + suffix, AddBatchToSpaceNdLayer(to_space), {floats(image(layout, 3, 3, 8, 6))},
           {result(in)});
}

static void reductions() {
    SoftmaxDescriptor softmax;
    softmax.m_Beta = 0.7f;
    SAMPLE("softmax", AddSoftmaxLayer(softmax), {floats({2, 3, 4})}, {result({2, 3, 4})});
    SAMPLE("softmax_uint8", AddSoftmaxLayer(softmax), {uint8s({2, 5}, 0.02f, 9)}, {result({2, 5}, U8, 1 / 256.f)});
    softmax.m_Axis = 1;
    SAMPLE("log_softmax", AddLogSoftmaxLayer(softmax), {floats({2, 3, 4})}, {result({2, 3, 4})});
    SAMPLE("mean", AddMeanLayer({{0, 2}, true}), {floats({2, 3, 4})}, {result({1, 3, 1})});
    SAMPLE("mean_of_all", AddMeanLayer({{}, false}), {floats({2, 3, 4})}, {result({1})});
    SAMPLE("l2_normalization_of_rows", AddL2NormalizationLayer({}), {floats({3, 2, 4})}, {result({3, 2, 4})});
    for (int function = 0; function < 2; function++) {
        ArgMinMaxDescriptor extreme;
        extreme.m_Function = static_cast<ArgMinMaxFunction>(function), extreme.m_Axis = -2;
        SAMPLE(numbered("arg_min_max", function), AddArgMinMaxLayer(extreme), {floats({2, 3, 4})},
               {result({2, 4}, INT)});
    }
#if HAS_LAYERS_OF_2023
    SAMPLE("softmax_of_columns", AddSoftmaxLayer(softmax), {floats({2, 3, 4})}, {result({2, 3, 4})});
    for (int operation = 0; operation < 5; operation++) {
        ReduceDescriptor reduce;
        reduce.m_vAxis = {1}, reduce.m_ReduceOperation = static_cast<ReduceOperation>(operation);
        SAMPLE(numbered("reduce", operation), AddReduceLayer(reduce), {floats({2, 3, 4})}, {result({2, 4})});
    }
#endif
}

static void movement() {
    const TensorShape in{2, 3, 4};
    SAMPLE("reshape", AddReshapeLayer(TensorShape{6, 4}), {floats(in)}, {result({6, 4})});
    SAMPLE("permute", AddPermuteLayer(PermutationVector{1, 2, 0}), {floats(in)}, {result({4, 2, 3})});
    SAMPLE("transpose", AddTransposeLayer(PermutationVector{1, 2, 0}), {floats(in)}, {result({3, 4, 2})});
    PadDescriptor pad({{0, 1}, {2, 0}, {1, 1}}, 7);
    SAMPLE("pad", AddPadLayer(pad), {floats(in)}, {result({3, 5, 6})});
    SAMPLE("pad_uint8", AddPadLayer(pad), {uint8s(in, 0.5f, 100)}, {result({3, 5, 6}, U8, 0.5f, 100)});
    SAMPLE("slice", AddSliceLayer({{1, 0, 1}, {1, 2, 3}}), {floats(in)}, {result({1, 2, 3})});
    StridedSliceDescriptor strided({1, 2, -1}, {2, 3, 0}, {1, 1, -2});
    strided.m_BeginMask = 2, strided.m_EndMask = 4, strided.m_ShrinkAxisMask = 1;
    SAMPLE("strided_slice", AddStridedSliceLayer(strided), {floats(in)}, {result({3, 2})});
    SAMPLE("stack", AddStackLayer({1, 2, in}), {floats(in), floats(in)}, {result({2, 2, 3, 4})});
    SAMPLE("gather", AddGatherLayer(GatherDescriptor(0)), {floats({5, 3}), int32s({2, 2}, 0, 0, 5)},
           {result({2, 2, 3})});
    SAMPLE("fill", AddFillLayer(2.5f), {fixed_list({2, 3})}, {result({2, 3})});
    SAMPLE("rank", AddRankLayer(), {floats(in)}, {result(TensorShape(Dimensionality::Scalar), INT)});

    const std::vector<TensorShape> parts{{2, 1, 4}, {2, 2, 4}};
    const auto origins = CreateDescriptorForConcatenation(parts.begin(), parts.end(), 1);
    SAMPLE("concat", AddConcatLayer(origins), {floats(parts[0]), floats(parts[1])}, {result(in)});
    SAMPLE("concat_uint8", AddConcatLayer(origins), {uint8s(parts[0], 0.1f, 3), uint8s(parts[1], 0.2f, 90)},
           {result(in, U8, 0.2f, 90)});
    ViewsDescriptor views(2, 3);
    for (unsigned view = 0; view < 2; view++)
        for (unsigned axis = 0; axis < 3; axis++) views.SetViewSize(view, axis, parts[view][axis]);
    views.SetViewOriginCoord(1, 1, 1);
    SAMPLE("splitter", AddSplitterLayer(views), {floats(in)}, {result(parts[0]), result(parts[1])});
    SAMPLE("stand_in", AddStandInLayer({1, 1}, "custom"), {floats(in)}, {result(in)}, false);
#if HAS_LAYERS_OF_2023
    for (int mode = 1; mode < 3; mode++) {
        pad.m_PaddingMode = static_cast<PaddingMode>(mode);
        SAMPLE(numbered("pad", mode), AddPadLayer(pad), {floats(in)}, {result({3, 5, 6})});
    }
    SAMPLE("gather_of_columns", AddGatherLayer(GatherDescriptor(1)), {floats({5, 3}), fixed_list({2, 0})},
           {result({5, 2})});
    SAMPLE("gather_nd", AddGatherNdLayer(), {floats(in), int32s({5, 2}, 0, 0, 2)}, {result({5, 4})});
    SAMPLE("shape", AddShapeLayer(), {floats(in)}, {result({3}, INT)});
    SAMPLE("channel_shuffle", AddChannelShuffleLayer({2, 1}), {floats({1, 6, 2, 2})}, {result({1, 6, 2, 2})});
    SAMPLE("reverse", AddReverseV2Layer(), {floats(in), fixed_list({0, -1})}, {result(in)});
    SAMPLE("tile", AddTileLayer(TileDescriptor({1, 2, 2})), {floats(in)}, {result({2, 6, 8})});
#endif
}

static void detection() {
    for (int regular = 0; regular < 2; regular++) {
        DetectionPostProcessDescriptor boxes;
        boxes.m_MaxDetections = 3, boxes.m_MaxClassesPerDetection = 1, boxes.m_DetectionsPerClass = 3;
        boxes.m_NmsScoreThreshold = 0.1f, boxes.m_NmsIouThreshold = 0.5f, boxes.m_NumClasses = 2;
        boxes.m_UseRegularNms = regular, boxes.m_ScaleX = 10, boxes.m_ScaleY = 9, boxes.m_ScaleW = 5,
        boxes.m_ScaleH = 4;
        SAMPLE(numbered("detection", regular), AddDetectionPostProcessLayer(boxes, s.weights(floats({12, 4}, 0.1, 1))),
               {floats({1, 12, 4}), floats({1, 12, 3}, 0, 1)},
               {result({1, 3, 4}), result({1, 3}), result({1, 3}), result({1})});
    }
}

enum class Weight { INPUT, RECURRENT, BIAS, PEEPHOLE, NORM, PROJECTION, PROJECTION_BIAS };

// An LSTM of 5 inputs and 4 cells. The `full` one has an input gate, peepholes, normalization and 3 outputs.
template <typename Make> static LstmInputParams lstm_weights(Sample &s, bool full, Make make) {
    const unsigned outputs = full ? 3 : 4;
    LstmInputParams p;
    auto fill = [&](Weight kind, const TensorShape &shape, std::initializer_list<const ConstTensor **> fields) {
        for (const ConstTensor **field : fields) *field = &s.weights(make(kind, shape));
    };
    fill(Weight::INPUT, {4, 5}, {&p.m_InputToForgetWeights, &p.m_InputToCellWeights, &p.m_InputToOutputWeights});
    fill(Weight::RECURRENT, {4, outputs},
         {&p.m_RecurrentToForgetWeights, &p.m_RecurrentToCellWeights, &p.m_RecurrentToOutputWeights});
    fill(Weight::BIAS, {4}, {&p.m_ForgetGateBias, &p.m_CellBias, &p.m_OutputGateBias});
    if (!full) return p;
    fill(Weight::INPUT, {4, 5}, {&p.m_InputToInputWeights});
    fill(Weight::RECURRENT, {4, outputs}, {&p.m_RecurrentToInputWeights});
    fill(Weight::BIAS, {4}, {&p.m_InputGateBias});
    fill(Weight::PEEPHOLE, {4}, {&p.m_CellToInputWeights, &p.m_CellToForgetWeights, &p.m_CellToOutputWeights});
    fill(Weight::NORM, {4},
         {&p.m_InputLayerNormWeights, &p.m_ForgetLayerNormWeights, &p.m_CellLayerNormWeights,
          &p.m_OutputLayerNormWeights});
    fill(Weight::PROJECTION, {outputs, 4}, {&p.m_ProjectionWeights});
    fill(Weight::PROJECTION_BIAS, {outputs}, {&p.m_ProjectionBias});
    return p;
}

static Operand float_weight(Weight, const TensorShape &shape) { return floats(shape, -1, 1); }

static Operand integer_weight(Weight kind, const TensorShape &shape) {
    if (kind == Weight::BIAS || kind == Weight::PROJECTION_BIAS) return int32s(shape, 1 / 32768.f / 1024, 0, 1);
    if (kind == Weight::PEEPHOLE || kind == Weight::NORM) return int16s(shape, 1 / 32768.f, 30000);
    return int8s(shape, 1 / 128.f, 0, DataType::QSymmS8);
}

static void recurrent(bool full) {
    const unsigned outputs = full ? 3 : 4;
    const TensorShape hidden{2, outputs}, cell{2, 4};
    LstmDescriptor lstm;
    lstm.m_ActivationFunc = full ? 4 : 1, lstm.m_ClippingThresCell = 1.2f, lstm.m_ClippingThresProj = 0.9f;
    lstm.m_CifgEnabled = !full, lstm.m_PeepholeEnabled = lstm.m_ProjectionEnabled = lstm.m_LayerNormEnabled = full;
    SAMPLE(numbered("lstm", full), AddLstmLayer(lstm, lstm_weights(s, full, float_weight)),
           {floats({2, 5}), floats(hidden), floats(cell)},
           {result({2, full ? 16u : 12u}), result(hidden), result(cell), result(hidden)});

    QLstmDescriptor integer;
    integer.m_CifgEnabled = !full, integer.m_LayerNormEnabled = integer.m_ProjectionEnabled = full;
    integer.m_PeepholeEnabled = full, integer.m_HiddenStateScale = 1 / 128.f;
    integer.m_InputIntermediateScale = integer.m_ForgetIntermediateScale = 1 / 4096.f;
    integer.m_CellIntermediateScale = integer.m_OutputIntermediateScale = 1 / 4096.f;
    const auto codes = result(hidden, S8, 1 / 128.f), cell_codes = result(cell, DataType::QSymmS16, 1 / 2048.f);
    SAMPLE(numbered("qlstm", full), AddQLstmLayer(integer, lstm_weights(s, full, integer_weight)),
           {int8s({2, 5}, 1 / 128.f, 0), int8s(hidden, 1 / 128.f, 0), int16s(cell, 1 / 2048.f, 2000)},
           {codes, cell_codes, codes});
#if HAS_LAYERS_OF_2023
    lstm.m_TimeMajor = full;
    const TensorShape sequence = full ? TensorShape{6, 2, outputs} : TensorShape{2, 6, outputs};
    SAMPLE(numbered("sequence_lstm", full),
           AddUnidirectionalSequenceLstmLayer(lstm, lstm_weights(s, full, float_weight)),
           {floats({sequence[0], sequence[1], 5}), floats(hidden), floats(cell)},
           {result(hidden), result(cell), result(sequence)});
#endif
}

static void quantized_lstm() {
    Sample s("quantized_lstm");
    QuantizedLstmInputParams p;
    for (auto field : {&p.m_InputToInputWeights, &p.m_InputToForgetWeights, &p.m_InputToCellWeights,
                       &p.m_InputToOutputWeights, &p.m_RecurrentToInputWeights, &p.m_RecurrentToForgetWeights,
                       &p.m_RecurrentToCellWeights, &p.m_RecurrentToOutputWeights})
        *field = &s.weights(uint8s({4, 4}, 1 / 128.f, 120));
    for (auto field : {&p.m_InputGateBias, &p.m_ForgetGateBias, &p.m_CellBias, &p.m_OutputGateBias})
        *field = &s.weights(int32s({4}, 1 / 16384.f));
    const Operand hidden = uint8s({2, 4}, 1 / 128.f, 128), cell = int16s({2, 4}, 1 / 2048.f, 2000);
    // CpuRef cannot run this layer.
    s.write(s->AddQuantizedLstmLayer(p), {hidden, cell, hidden}, {cell.info, hidden.info}, false);
}

int main(int, char **arguments) {
    IRuntime::CreationOptions options;
    options.m_DynamicBackendsPath = arguments[1];
    runtime = IRuntime::CreateRaw(options);
    for (DataLayout layout : {DataLayout::NHWC, DataLayout::NCHW})
        for (auto write : {filters, pools, images}) write(layout, layout == DataLayout::NHWC ? "_nhwc" : "_nchw");
    for (auto write : {elementwise, products, reductions, movement, detection, quantized_lstm}) write();
    recurrent(false);
    recurrent(true);
    return failures;
}
