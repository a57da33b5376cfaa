"""The cores that are measured."""

from dataclasses import dataclass

from crossnn.targets import Machine, find_machine


@dataclass(frozen=True)
class Core:
    name: str
    cycle_model: str | None
    """`inorder:CORE`, `mca:CPU`, or None where only instructions are counted."""
    peak_macs: dict[str, int]
    """Multiply-accumulates per cycle (or per instruction, without a cycle model), by type."""
    midr: int
    l3_kib: int = 0

    @property
    def machine(self) -> Machine:
        return find_machine(cpu=f"cortex-{self.name}")

    @property
    def unit(self) -> str:
        return "cycles" if self.cycle_model else "instructions"


CORES = {
    core.name: core
    for core in (
        # LLVM 19 gets NEON wrong on the in-order cores: it issues two 128-bit multiplies a cycle on the A55.
        Core("a53", "inorder:a53", {"float32": 4, "int8": 8}, 0x410FD034),
        Core("a55", "inorder:a55", {"float32": 4, "float16": 8, "int8": 16}, 0x412FD050, 2048),
        Core("a72", "mca:cortex-a72", {"float32": 4, "int8": 8}, 0x410FD083),
        # LLVM 19 gives cortex-a76 the A57's tables. The Neoverse N1 is the A76's twin for servers, and has its own.
        Core("a76", "mca:neoverse-n1", {"float32": 8, "float16": 16, "int8": 32}, 0x414FD0B1, 2048),
        Core("a7", None, {"float32": 4, "int8": 8}, 0x410FC075),
    )
}
