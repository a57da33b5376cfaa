/* Convolution. A work item makes PIXELS neighbouring pixels by SLICES slices of four channels, all in registers.
 * A 1x1 convolution comes as one long row of pixels, so that no tile is cut short at the edge of the image.
 *
 * Constants: PIXELS, SLICES; TERMS, the lesser of GROUP_IN and four; IS_PADDED, whether any tap misses the input.
 * Numbers: the window's; GROUPS, GROUP_IN, GROUP_OUT.
 * Weights: [group][slice][tap][GROUP_IN, padded to a multiple of four][4 output channels]. */
__kernel void NAME(PARAMETERS) {
    if (IS_SPARE_ITEM) return;
    const int slices = FOURS(GROUP_OUT), tiles = (slices + SLICES - 1) / SLICES, tap_size = FOURS(GROUP_IN) * 16;
    const int group = GROUPS > 1 ? ITEM(0) / tiles : 0, first_slice = (ITEM(0) - group * tiles) * SLICES;
    const int first_x = ITEM(1) * PIXELS, row = ITEM(2);

    /* Where a tile overhangs, it repeats the last slice or pixel and does not store it. */
    int filters[SLICES];
    SUM4 sums[PIXELS][SLICES];
    UNROLL for (int s = 0; s < SLICES; s++) {
        filters[s] = (group * slices + min(first_slice + s, slices - 1)) * WINDOW_HEIGHT * WINDOW_WIDTH * tap_size;
        UNROLL for (int p = 0; p < PIXELS; p++) sums[p][s] = (SUM4)(0);
    }

    ROLLED for (int tap_y = 0; tap_y < WINDOW_HEIGHT; tap_y++) {
        const int y = TAP_Y(row, tap_y);
        if (IS_PADDED && !IS_WITHIN(y, IN_HEIGHT)) continue;
        ROLLED for (int tap_x = 0; tap_x < WINDOW_WIDTH; tap_x++) {
            const int tap = (tap_y * WINDOW_WIDTH + tap_x) * tap_size;
            int pixels[PIXELS];
            bool inside[PIXELS];
            UNROLL for (int p = 0; p < PIXELS; p++) {
                const int x = TAP_X(min(first_x + p, OUT_WIDTH - 1), tap_x);
                inside[p] = !IS_PADDED || IS_WITHIN(x, IN_WIDTH);
                pixels[p] = (INPUT_PIXEL(row, y, inside[p] ? x : 0) * GROUPS + group) * GROUP_IN;
            }
            ROLLED for (int k = 0; k < GROUP_IN; k += 4) {
                FACTOR4 values[PIXELS];
                UNROLL for (int p = 0; p < PIXELS; p++) {
                    values[p] = READ_FACTORS(input, pixels[p] + k);
                    if (TERMS == 4) values[p] = FILLED(input, FACTOR, values[p], GROUP_IN - k, 0);
                    if (!inside[p]) values[p] = (FACTOR4)(0);
                }
                UNROLL for (int s = 0; s < SLICES; s++) {
                    FACTOR4 w[4];
                    UNROLL for (int i = 0; i < TERMS; i++) w[i] = READ_FACTORS(weights, filters[s] + tap + 4 * (k + i));
                    UNROLL for (int p = 0; p < PIXELS; p++) sums[p][s] = ACCUMULATE(sums[p][s], values[p], w, TERMS);
                }
            }
        }
    }

    UNROLL for (int s = 0; s < SLICES; s++) {
        const int first = 4 * (first_slice + s), channel = group * GROUP_OUT + first;
        UNROLL for (int p = 0; p < PIXELS; p++) {
            const int at = (row * OUT_WIDTH + first_x + p) * GROUPS * GROUP_OUT + channel;
            if (first < GROUP_OUT && first_x + p < OUT_WIDTH) FINISH(sums[p][s], at, channel, GROUP_OUT - first);
        }
    }
}
