/* The C API's promises. Arguments: a model's shared library, and one that claims a later version. */
#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "counter.h"
#include "digits.h"

static int allocations;
void *__real_malloc(size_t bytes);
void *__wrap_malloc(size_t bytes) {
    __atomic_fetch_add(&allocations, 1, __ATOMIC_RELAXED);
    return __real_malloc(bytes);
}

/* The counter's output is the sum of its inputs so far. */
static float count(crossnn_session *session, float step) {
    *(float *)crossnn_input(session, 0) = step;
    assert(crossnn_run(session) == CROSSNN_OK);
    return *(const float *)crossnn_output(session, 0);
}

static void *count_to_a_thousand(void *model) {
    crossnn_session *session;
    assert(crossnn_create(model, NULL, &session) == CROSSNN_OK);
    for (int i = 1; i <= 1000; i++) assert(count(session, 1) == i);
    assert(crossnn_reset(session) == CROSSNN_OK && count(session, 5) == 5);
    crossnn_destroy(session);
    return NULL;
}

static void check_descriptions(void) {
    const crossnn_tensor *image = crossnn_input_tensor(&crossnn_model_digits, 0);
    assert(!strcmp(crossnn_name(&crossnn_model_digits), "digits") && !strcmp(image->name, "image"));
    assert(image->type == CROSSNN_FLOAT32 && image->rank == 4 && image->shape[2] == 8 && image->bytes == 256);
    assert(!crossnn_input_tensor(&crossnn_model_digits, 1));
    const crossnn_tensor *codes = crossnn_output_tensor(&crossnn_model_counter, 1);
    assert(codes->type == CROSSNN_INT8 && codes->scale_count == 1 && codes->scales[0] == 0.5f &&
           *codes->zero_points == -3);
}

static void check_callers_memory(void) {
    const size_t bytes = crossnn_memory_bytes(&crossnn_model_digits, 1);
    char *memory = malloc(bytes + 1);
    const int before = allocations;
    crossnn_options options = {.threads = 1, .profile = 1, .memory = memory + 1, .memory_bytes = bytes / 2};
    crossnn_session *session;
    assert(crossnn_create(&crossnn_model_digits, &options, &session) != CROSSNN_OK && !session);
    options.memory_bytes = bytes;
    assert(crossnn_create(&crossnn_model_digits, &options, &session) == CROSSNN_OK);
    assert((uintptr_t)crossnn_input(session, 0) % 16 == 0 && !crossnn_input(session, 1));
    memset(crossnn_input(session, 0), 0, crossnn_input_bytes(session, 0));
    assert(crossnn_run(session) == CROSSNN_OK && allocations == before);
    assert(crossnn_step_nanoseconds(session, 1) > 0 && strstr(crossnn_step_info(session, 1)->layers, "first"));
    crossnn_destroy(session);
    free(memory);
}

static void check_versions(void) {
    crossnn_session *session;
    const crossnn_options options = {.threads = 1, .memory = &session};
    /* An older program's options end sooner, and what lies beyond them is not read. */
    assert(crossnn_create_versioned(1, sizeof(int), &crossnn_model_digits, &options, &session) == CROSSNN_OK);
    crossnn_destroy(session);
    assert(crossnn_create_versioned(CROSSNN_ABI_VERSION + 1, sizeof options, &crossnn_model_digits, NULL, &session) ==
           CROSSNN_INCOMPATIBLE_VERSION);
    assert(crossnn_create(NULL, NULL, &session) == CROSSNN_INVALID_ARGUMENT);
}

int main(int count_of_arguments, char **arguments) {
    assert(count_of_arguments == 3);
    check_descriptions();
    check_callers_memory();
    check_versions();

    crossnn_library *library;
    const crossnn_model *loaded;
    assert(crossnn_load("./absent.so", &library, &loaded) == CROSSNN_LOAD_FAILED);
    assert(crossnn_load(arguments[2], &library, &loaded) == CROSSNN_INCOMPATIBLE_VERSION);
    assert(crossnn_load(arguments[1], &library, &loaded) == CROSSNN_OK);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, count_to_a_thousand, (void *)(i % 2 ? loaded : &crossnn_model_counter));
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    crossnn_unload(library);
    return 0;
}
