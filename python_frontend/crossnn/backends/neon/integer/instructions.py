"""The integer NEON instructions that the generators use, spelt for AArch64 and for ARMv7."""

from crossnn.backends.neon.assembler import Routine, Vector

# {0} is the result. On ARMv7, .d and .high are a vector's halves.
_SPELLINGS = {
    "copy": ("mov {0}.16b, {1}.16b", "vorr {0}, {1}, {1}"),
    # Bytes times bytes, into 16 bits.
    "multiply_low": ("smull {0}.8h, {1}.8b, {2}.8b", "vmull.s8 {0}, {1.d}, {2.d}"),
    "multiply_high": ("smull2 {0}.8h, {1}.16b, {2}.16b", "vmull.s8 {0}, {1.high}, {2.high}"),
    "multiply_add_low": ("smlal {0}.8h, {1}.8b, {2}.8b", "vmlal.s8 {0}, {1.d}, {2.d}"),
    "multiply_add_high": ("smlal2 {0}.8h, {1}.16b, {2}.16b", "vmlal.s8 {0}, {1.high}, {2.high}"),
    # 16 bits into 32.
    "add_pairs": ("sadalp {0}.4s, {1}.8h", "vpadal.s16 {0}, {1}"),
    "add_wide_low": ("saddw {0}.4s, {1}.4s, {2}.4h", "vaddw.s16 {0}, {1}, {2.d}"),
    "add_wide_high": ("saddw2 {0}.4s, {1}.4s, {2}.8h", "vaddw.s16 {0}, {1}, {2.high}"),
    "multiply16_low": ("smull {0}.4s, {1}.4h, {2}.4h", "vmull.s16 {0}, {1.d}, {2.d}"),
    "multiply16_high": ("smull2 {0}.4s, {1}.8h, {2}.8h", "vmull.s16 {0}, {1.high}, {2.high}"),
    "multiply_add16_low": ("smlal {0}.4s, {1}.4h, {2}.4h", "vmlal.s16 {0}, {1.d}, {2.d}"),
    "multiply_add16_high": ("smlal2 {0}.4s, {1}.8h, {2}.8h", "vmlal.s16 {0}, {1.high}, {2.high}"),
    "widen_low": ("sxtl {0}.8h, {1}.8b", "vmovl.s8 {0}, {1.d}"),
    "widen_high": ("sxtl2 {0}.8h, {1}.16b", "vmovl.s8 {0}, {1.high}"),
    # Within each 64-bit half.
    "swap16": ("rev32 {0}.8h, {1}.8h", "vrev32.16 {0}, {1}"),
    "swap32": ("rev64 {0}.4s, {1}.4s", "vrev64.32 {0}, {1}"),
    # On 32-bit lanes.
    "multiply_subtract": ("mls {0}.4s, {1}.4s, {2}.4s", "vmls.i32 {0}, {1}, {2}"),
    "saturating_subtract": ("sqsub {0}.4s, {1}.4s, {2}.4s", "vqsub.s32 {0}, {1}, {2}"),
    "saturating_shift": ("sqshl {0}.4s, {1}.4s, {2}.4s", "vqshl.s32 {0}, {1}, {2}"),
    "rounding_shift": ("srshl {0}.4s, {1}.4s, {2}.4s", "vrshl.s32 {0}, {1}, {2}"),
    "fraction": ("sqdmulh {0}.4s, {1}.4s, {2}.4s", "vqdmulh.s32 {0}, {1}, {2}"),
    "rounded_fraction": ("sqrdmulh {0}.4s, {1}.4s, {2}.4s", "vqrdmulh.s32 {0}, {1}, {2}"),
    "add_sign": ("ssra {0}.4s, {1}.4s, #31", "vsra.s32 {0}, {1}, #31"),
    "to_float": ("scvtf {0}.4s, {1}.4s", "vcvt.f32.s32 {0}, {1}"),
    "multiply_float": ("fmul {0}.4s, {1}.4s, {2}.4s", "vmul.f32 {0}, {1}, {2}"),
    "add_float": ("fadd {0}.4s, {1}.4s, {2}.4s", "vadd.f32 {0}, {1}, {2}"),
    # Into one half of the result, the low one first.
    "truncate_low": ("xtn {0}.4h, {1}.4s", "vmovn.i32 {0.d}, {1}"),
    "truncate_high": ("xtn2 {0}.8h, {1}.4s", "vmovn.i32 {0.high}, {1}"),
    "saturate16_low": ("sqxtn {0}.4h, {1}.4s", "vqmovn.s32 {0.d}, {1}"),
    "saturate16_high": ("sqxtn2 {0}.8h, {1}.4s", "vqmovn.s32 {0.high}, {1}"),
    "top_of_sum_low": ("addhn {0}.4h, {1}.4s, {2}.4s", "vaddhn.i32 {0.d}, {1}, {2}"),
    "top_of_sum_high": ("addhn2 {0}.8h, {1}.4s, {2}.4s", "vaddhn.i32 {0.high}, {1}, {2}"),
    "saturate8_low": ("sqxtn {0}.8b, {1}.8h", "vqmovn.s16 {0.d}, {1}"),
    "saturate8_high": ("sqxtn2 {0}.16b, {1}.8h", "vqmovn.s16 {0.high}, {1}"),
    "saturate_unsigned_low": ("sqxtun {0}.8b, {1}.8h", "vqmovun.s16 {0.d}, {1}"),
    "saturate_unsigned_high": ("sqxtun2 {0}.16b, {1}.8h", "vqmovun.s16 {0.high}, {1}"),
    "shift_saturate8_low": ("sqshrn {0}.8b, {1}.8h, #{2}", "vqshrn.s16 {0.d}, {1}, #{2}"),
    "shift_saturate8_high": ("sqshrn2 {0}.16b, {1}.8h, #{2}", "vqshrn.s16 {0.high}, {1}, #{2}"),
    "saturating_add16": ("sqadd {0}.8h, {1}.8h, {2}.8h", "vqadd.s16 {0}, {1}, {2}"),
    # On bytes.
    "and": ("and {0}.16b, {1}.16b, {2}.16b", "vand {0}, {1}, {2}"),
    "xor": ("eor {0}.16b, {1}.16b, {2}.16b", "veor {0}, {1}, {2}"),
    "maximum": ("smax {0}.16b, {1}.16b, {2}.16b", "vmax.s8 {0}, {1}, {2}"),
    "minimum": ("smin {0}.16b, {1}.16b, {2}.16b", "vmin.s8 {0}, {1}, {2}"),
}

HALVES = ("low", "high")


class IntegerRoutine(Routine):
    def update(self, operation: str, result: Vector, *operands: Vector | int) -> Vector:
        """Writes, or accumulates, into a given register."""
        self.emit(_SPELLINGS[operation][self.armv7].format(result, *operands))
        return result

    def compute(self, operation: str, *operands: Vector | int) -> Vector:
        return self.update(operation, self.vector(), *operands)

    def interleave(
        self, mnemonic: str, lanes: str, first: Vector, second: Vector, into: Vector | None = None
    ) -> Vector:
        """AArch64's zip1, zip2, uzp1 and uzp2."""
        result = into or self.vector()
        self.emit(f"{mnemonic} {result}.{lanes}, {first}.{lanes}, {second}.{lanes}")
        return result
