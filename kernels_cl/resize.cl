/* Bilinear resizing. A work item makes four channels of one pixel.
 *
 * Numbers: IN_HEIGHT, IN_WIDTH, OUT_HEIGHT, OUT_WIDTH, CHANNELS.
 * `rows` and `columns` hold four words for each output position: low, high, the bits of the fraction, and nothing. */
__kernel void NAME(PARAMETERS) {
    if (IS_SPARE_ITEM) return;
    const int channel = 4 * ITEM(0), out_x = ITEM(1), row = ITEM(2), image = row / OUT_HEIGHT;
    const int4 y = READ4(rows, 4 * (row - image * OUT_HEIGHT)), x = READ4(columns, 4 * out_x);
    const float down = as_float(y.s2), across = as_float(x.s2);
    float4 lines[2];
    UNROLL for (int i = 0; i < 2; i++) {
        const int line = (image * IN_HEIGHT + (i ? y.s1 : y.s0)) * IN_WIDTH;
        const float4 left = READ4(input, (line + x.s0) * CHANNELS + channel);
        const float4 right = READ4(input, (line + x.s1) * CHANNELS + channel);
        lines[i] = (1.0f - across) * left + across * right;
    }
    const int at = (row * OUT_WIDTH + out_x) * CHANNELS + channel;
    FINISH((1.0f - down) * lines[0] + down * lines[1], at, channel, CHANNELS - channel);
}
