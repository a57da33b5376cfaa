// Builds one-layer networks with the real Arm NN, serializes each, and runs it on CpuRef.
// A sample is NAME.armnn with the raw bytes of its tensors in NAME.in0, NAME.out0 and so on.
#pragma once

#include <armnn/ArmNN.hpp>
#include <armnnSerializer/ISerializer.hpp>

#include <cstring>
#include <deque>
#include <fstream>
#include <iostream>
#include <random>

// From Arm NN 22.05 on, the weights of convolutions and dense layers are inputs.
#define WEIGHTS_ARE_INPUTS (ARMNN_MAJOR_VERSION >= 29)
#define HAS_LAYERS_OF_2023 (ARMNN_MAJOR_VERSION >= 33)

using namespace armnn;
using Bytes = std::vector<char>;

inline IRuntime *runtime;
inline std::mt19937 generator(1);
inline int failures = 0;

struct Operand {
    TensorInfo info;
    Bytes bytes;
    bool is_constant = false;
};

template <typename T> Bytes bytes_of(const std::vector<T> &values) {
    const char *first = reinterpret_cast<const char *>(values.data());
    return Bytes(first, first + values.size() * sizeof(T));
}

template <typename T> Operand random_operand(const TensorInfo &info, double low, double high) {
    std::vector<T> values(info.GetNumElements());
    for (T &value : values) value = static_cast<T>(low + (high - low) * (generator() / 4294967296.0));
    return {info, bytes_of(values)};
}

inline Operand floats(const TensorShape &shape, double low = -2, double high = 2) {
    return random_operand<float>({shape, DataType::Float32}, low, high);
}

inline Operand uint8s(const TensorShape &shape, float scale, int offset) {
    return random_operand<uint8_t>({shape, DataType::QAsymmU8, scale, offset}, 0, 256);
}

inline Operand int8s(const TensorShape &shape, float scale, int offset, DataType type = DataType::QAsymmS8) {
    return random_operand<int8_t>({shape, type, scale, offset}, -127, 128);
}

inline Operand int16s(const TensorShape &shape, float scale, double bound) {
    return random_operand<int16_t>({shape, DataType::QSymmS16, scale, 0}, -bound, bound);
}

inline Operand int32s(const TensorShape &shape, float scale, double low = -500, double high = 500) {
    return random_operand<int32_t>({shape, DataType::Signed32, scale, 0}, low, high);
}

inline Operand booleans(const TensorShape &shape) { return random_operand<uint8_t>({shape, DataType::Boolean}, 0, 2); }

inline Operand fixed(Operand operand) {
    operand.is_constant = true;
#if WEIGHTS_ARE_INPUTS
    operand.info.SetConstant();
#endif
    return operand;
}

inline Operand fixed_list(const std::vector<int32_t> &values) {
    return fixed({TensorInfo({static_cast<unsigned>(values.size())}, DataType::Signed32), bytes_of(values)});
}

inline TensorInfo result(const TensorShape &shape, DataType type = DataType::Float32, float scale = 0, int offset = 0) {
    return {shape, type, scale, offset};
}

class Sample {
  public:
    explicit Sample(std::string name) : name(std::move(name)) {}

    INetwork *operator->() { return network.get(); }

    const ConstTensor &weights(const Operand &operand) {
        storage.push_back(fixed(operand));
        return tensors.emplace_back(storage.back().info, storage.back().bytes.data());
    }

    void write(IConnectableLayer *layer, const std::vector<Operand> &operands, const std::vector<TensorInfo> &outputs,
               bool runs = true) {
        try {
            connect(layer, operands, outputs);
            auto serializer = armnnSerializer::ISerializer::Create();
            serializer->Serialize(*network);
            std::ofstream file(name + ".armnn", std::ios::binary);
            serializer->SaveSerializedToStream(file);
            if (runs) run(outputs);
        } catch (const std::exception &error) {
            std::cerr << name << ": " << error.what() << "\n";
            failures++;
        }
    }

  private:
    // Binding ids that are no layer's index tell the two binding schemes apart.
    static constexpr int FIRST_INPUT = 40, FIRST_OUTPUT = 70;

    void connect(IConnectableLayer *layer, const std::vector<Operand> &operands,
                 const std::vector<TensorInfo> &outputs) {
        for (unsigned slot = 0; slot < operands.size(); slot++) {
            const Operand &operand = operands[slot];
            const std::string input_name = "in" + std::to_string(inputs.size());
            IConnectableLayer *source = operand.is_constant
                                            ? network->AddConstantLayer(weights(operand))
                                            : network->AddInputLayer(FIRST_INPUT + inputs.size(), input_name.c_str());
            source->GetOutputSlot(0).SetTensorInfo(operand.info);
            source->GetOutputSlot(0).Connect(layer->GetInputSlot(slot));
            if (!operand.is_constant) inputs.push_back(operand);
        }
        for (unsigned slot = 0; slot < outputs.size(); slot++) {
            const std::string output_name = "out" + std::to_string(slot);
            layer->GetOutputSlot(slot).SetTensorInfo(outputs[slot]);
            layer->GetOutputSlot(slot).Connect(
                network->AddOutputLayer(FIRST_OUTPUT + slot, output_name.c_str())->GetInputSlot(0));
        }
    }

    void run(const std::vector<TensorInfo> &outputs) {
        NetworkId id;
        std::string message;
        if (runtime->LoadNetwork(id, Optimize(*network, {Compute::CpuRef}, runtime->GetDeviceSpec()), message) !=
            Status::Success)
            throw std::runtime_error(message);
        InputTensors given;
        OutputTensors wanted;
        std::deque<Bytes> results;
        for (const Operand &input : inputs) {
            dump(".in" + std::to_string(given.size()), input.bytes);
            given.emplace_back(FIRST_INPUT + given.size(), weights(input));
        }
        for (const TensorInfo &info : outputs)
            wanted.emplace_back(FIRST_OUTPUT + wanted.size(),
                                Tensor(info, results.emplace_back(info.GetNumBytes()).data()));
        if (runtime->EnqueueWorkload(id, given, wanted) != Status::Success) throw std::runtime_error("CpuRef failed");
        for (unsigned slot = 0; slot < results.size(); slot++) dump(".out" + std::to_string(slot), results[slot]);
        runtime->UnloadNetwork(id);
    }

    void dump(const std::string &suffix, const Bytes &bytes) {
        std::ofstream(name + suffix, std::ios::binary).write(bytes.data(), bytes.size());
    }

    std::string name;
    INetworkPtr network = INetwork::Create();
    std::vector<Operand> inputs;
    std::deque<Operand> storage;
    std::deque<ConstTensor> tensors;
};
