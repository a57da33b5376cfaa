/* The first index of the extreme along the middle of [outer, LENGTH, INNER], for four neighbouring results.
 * As in NumPy, the first NaN beats everything.
 *
 * Constants: VALUE4; BEATS, which is > or <. Numbers: LENGTH, INNER. */
__kernel void NAME(PARAMETERS) {
    if (IS_SPARE_ITEM) return;
    const int inner = 4 * ITEM(0), outer = ITEM(1), first = outer * LENGTH * INNER + inner;
    VALUE4 best = READ4(input, first);
    int4 positions = (int4)(0);
    ROLLED for (int n = 1; n < LENGTH; n++) {
        const VALUE4 values = READ4(input, first + n * INNER);
        const int4 wins = convert_int4((values BEATS best) | ((values != values) & (best == best)));
        positions = select(positions, (int4)(n), wins);
        best = select(best, values, (values BEATS best) | (values != values));
    }
    FINISH(positions, outer * INNER + inner, inner, INNER - inner);
}
