/* Depthwise convolution. A work item makes four channels of PIXELS neighbouring pixels. A row of the window is
 * unrolled, so that the compiler reads each input once for all the pixels that need it.
 *
 * Constants: PIXELS, MULTIPLIER, and of the window's numbers also STRIDE_X and DILATION_X.
 * Numbers: the window's; CHANNELS of the output. Weights: [tap][channel]. */
__kernel void NAME(PARAMETERS) {
    if (IS_SPARE_ITEM) return;
    const int channel = 4 * ITEM(0), first_x = ITEM(1) * PIXELS, row = ITEM(2);
    SUM4 sums[PIXELS];
    UNROLL for (int p = 0; p < PIXELS; p++) sums[p] = (SUM4)(0);

    ROLLED for (int tap_y = 0; tap_y < WINDOW_HEIGHT; tap_y++) {
        const int y = TAP_Y(row, tap_y);
        if (!IS_WITHIN(y, IN_HEIGHT)) continue;
        FACTOR4 row_sums[PIXELS];
        UNROLL for (int p = 0; p < PIXELS; p++) row_sums[p] = (FACTOR4)(0);
#if WINDOW_WIDTH <= 7
        UNROLL
#endif
        for (int tap_x = 0; tap_x < WINDOW_WIDTH; tap_x++) {
            const FACTOR4 w = READ_FACTORS(weights, (tap_y * WINDOW_WIDTH + tap_x) * CHANNELS + channel);
            UNROLL for (int p = 0; p < PIXELS; p++) {
                const int x = TAP_X(first_x, 0) + (p * STRIDE_X + tap_x * DILATION_X);
                const int pixel = INPUT_PIXEL(row, y, IS_WITHIN(x, IN_WIDTH) ? x : 0) * (CHANNELS / MULTIPLIER);
                FACTOR4 values = READ_FACTORS(input, pixel + channel / MULTIPLIER);
#if MULTIPLIER > 1
                /* Four outputs from a multiple of four on draw on two inputs at most. */
                const int4 is_second = channel % MULTIPLIER + LANE_NUMBERS >= MULTIPLIER;
                values = select(values.s0000, values.s1111, PASTE(MASK_, FACTOR)(is_second));
#endif
                values = IS_WITHIN(x, IN_WIDTH) ? values : (FACTOR4)(0);
                row_sums[p] = MULTIPLY_ADD(values, w, row_sums[p]);
            }
        }
        UNROLL for (int p = 0; p < PIXELS; p++) sums[p] += PASTE(convert_, SUM4)(row_sums[p]);
    }

    UNROLL for (int p = 0; p < PIXELS; p++) {
        const int at = (row * OUT_WIDTH + first_x + p) * CHANNELS + channel;
        if (first_x + p < OUT_WIDTH) FINISH(sums[p], at, channel, CHANNELS - channel);
    }
}
