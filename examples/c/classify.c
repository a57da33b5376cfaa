/* Classifies one digit: reads 64 float32 pixels from standard input, and prints the ten scores. */
#include <stdio.h>

#include "digits.h"

int main(void) {
    crossnn_session *session;
    crossnn_status status = crossnn_create(&crossnn_model_digits, NULL, &session);
    if (status == CROSSNN_OK) {
        const size_t bytes = crossnn_input_bytes(session, 0);
        const int is_whole = fread(crossnn_input(session, 0), 1, bytes, stdin) == bytes;
        status = is_whole ? crossnn_run(session) : CROSSNN_INVALID_ARGUMENT;
    }
    if (status == CROSSNN_OK) {
        const float *scores = crossnn_output(session, 0);
        for (size_t i = 0; i < crossnn_output_bytes(session, 0) / sizeof *scores; i++) printf("%.9g\n", scores[i]);
        fprintf(stderr, "Ran the code for %s\n", crossnn_variant_name(session));
    } else {
        fprintf(stderr, "%s\n", crossnn_status_string(status));
    }
    crossnn_destroy(session);
    return status != CROSSNN_OK;
}
