/* [outer, LENGTH, INNER] and COUNT indices to [outer, COUNT, INNER]. A work item moves four elements.
 *
 * Constants: VALUE4; INDEX, a signed type that holds any index. Numbers: LENGTH, COUNT, INNER. */
__kernel void NAME(PARAMETERS) {
    if (IS_SPARE_ITEM) return;
    const int inner = 4 * ITEM(0), position = ITEM(1), outer = ITEM(2);
    const INDEX given = READ(indices, position);
    const int index = (int)clamp(given < 0 ? given + LENGTH : given, (INDEX)0, (INDEX)(LENGTH - 1));
    const VALUE4 values = READ4(input, (outer * LENGTH + index) * INNER + inner);
    WRITE4(output, (outer * COUNT + position) * INNER + inner, INNER - inner, values)
}
