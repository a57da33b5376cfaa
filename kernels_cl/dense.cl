/* A dense layer with few rows, which alone would leave most of a GPU idle: a team shares each sum of four channels.
 *
 * Numbers: DEPTH, CHANNELS. Weights: as for convolution.cl. */
__kernel void NAME(PARAMETERS) {
    TEAM_MEMORY(SUM4, partial);
    const int channel = 4 * ITEM(0), row = ITEM(1);
    SUM4 sums = (SUM4)(0);
    ROLLED for (int k = 4 * MEMBER; k < DEPTH; k += 4 * MEMBERS) {
        FACTOR4 w[4];
        UNROLL for (int i = 0; i < 4; i++) w[i] = READ_FACTORS(weights, 4 * (channel * FOURS(DEPTH) + k + i));
        const FACTOR4 values = READ_FACTORS(input, row * DEPTH + k);
        sums = ACCUMULATE(sums, FILLED(input, FACTOR, values, DEPTH - k, 0), w, 4);
    }
    TEAM_COMBINE(partial, sums, SUM)
    if (MEMBER == 0) FINISH(sums, row * CHANNELS + channel, channel, CHANNELS - channel);
}
