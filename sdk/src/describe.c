/* What can be asked without a session. */
#include "model.h"

const char *crossnn_version(void) { return CROSSNN_RELEASE; }

const char *crossnn_status_string(crossnn_status status) {
    switch (status) {
    case CROSSNN_OK: return "success";
    case CROSSNN_INVALID_ARGUMENT: return "an argument is invalid";
    case CROSSNN_OUT_OF_MEMORY: return "there is not enough memory";
    case CROSSNN_UNSUPPORTED_CPU: return "the CPU lacks instructions that the model was built to use";
    case CROSSNN_INCOMPATIBLE_VERSION: return "the model or the program was built for another version of crossnn";
    case CROSSNN_THREAD_FAILED: return "a thread could not be started";
    case CROSSNN_LOAD_FAILED: return "the file is not a model's shared library for this machine";
    case CROSSNN_NO_OPENCL: return "there is no OpenCL driver or device that can run the model";
    case CROSSNN_OPENCL_FAILED: return "an OpenCL call failed";
    }
    return "unknown status";
}

static const crossnn_program *program_of(const crossnn_model *model) {
    static const crossnn_program nothing;
    return model && model->version == CROSSNN_MODEL_VERSION ? model->program : &nothing;
}

const char *crossnn_name(const crossnn_model *model) { return program_of(model)->name; }

size_t crossnn_input_count(const crossnn_model *model) { return program_of(model)->input_count; }

size_t crossnn_output_count(const crossnn_model *model) { return program_of(model)->output_count; }

const crossnn_tensor *crossnn_input_tensor(const crossnn_model *model, size_t index) {
    return index < crossnn_input_count(model) ? &model->program->inputs[index] : NULL;
}

const crossnn_tensor *crossnn_output_tensor(const crossnn_model *model, size_t index) {
    return index < crossnn_output_count(model) ? &model->program->outputs[index] : NULL;
}
