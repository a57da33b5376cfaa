/* Convolution or depthwise with one output for each work item. It reads the weights as they are, so they may be
 * computed at run time.
 *
 * Numbers: the window's; GROUPS, GROUP_IN, GROUP_OUT; the weights' strides, CHANNEL_STEP and TAP_STEP. */
__kernel void NAME(PARAMETERS) {
    if (IS_SPARE_ITEM) return;
    const int channel = ITEM(0), out_x = ITEM(1), row = ITEM(2);
    FACTOR sum = 0;
    ROLLED for (int tap_y = 0; tap_y < WINDOW_HEIGHT; tap_y++) {
        ROLLED for (int tap_x = 0; tap_x < WINDOW_WIDTH; tap_x++) {
            const int y = TAP_Y(row, tap_y), x = TAP_X(out_x, tap_x);
            if (!IS_WITHIN(y, IN_HEIGHT) || !IS_WITHIN(x, IN_WIDTH)) continue;
            const int pixel = (INPUT_PIXEL(row, y, x) * GROUPS + channel / GROUP_OUT) * GROUP_IN;
            const int filter = channel * CHANNEL_STEP + (tap_y * WINDOW_WIDTH + tap_x) * TAP_STEP;
            for (int k = 0; k < GROUP_IN; k++)
                sum += (READ(input, pixel + k) - input_ZERO) * (READ(weights, filter + k) - weights_ZERO);
        }
    }
    FINISH((SUM4)(sum), (row * OUT_WIDTH + out_x) * GROUPS * GROUP_OUT + channel, channel, 1);
}
