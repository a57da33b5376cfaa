/* Apart from system.c, so that only programs that load models need the dynamic linker. */
#include <dlfcn.h>

#include "model.h"

crossnn_status crossnn_load(const char *path, crossnn_library **library, const crossnn_model **model) {
    if (!path || !library || !model) return CROSSNN_INVALID_ARGUMENT;
    *library = NULL;
    *model = NULL;
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!handle) return CROSSNN_LOAD_FAILED;
    const crossnn_model *(*entry)(void);
    *(void **)&entry = dlsym(handle, "crossnn_entry");
    if (!entry || entry()->version != CROSSNN_MODEL_VERSION) {
        dlclose(handle);
        return entry ? CROSSNN_INCOMPATIBLE_VERSION : CROSSNN_LOAD_FAILED;
    }
    *library = handle;
    *model = entry();
    return CROSSNN_OK;
}

void crossnn_unload(crossnn_library *library) {
    if (library) dlclose(library);
}
