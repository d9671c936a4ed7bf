"""Steps a whole grid through a kernel's SASS, and counts the instructions that its warps issue.

All threads at one address run together, the lowest address first. Global memory is this process's.
"""

import ctypes
import struct
from collections import defaultdict
from typing import Protocol

import numpy as np

from tools.cuda_emulator.launches import Launch

from .arithmetic import INSTRUCTIONS
from .registers import SIGNED, UNSIGNED, WARP, Array, Registers, following, is_predicate
from .sass import INSTRUCTION_BYTES, Instruction, Kernel

PARAMETERS_AT = 0x210  # in constant bank 0
MOST_JUMPS = 50_000  # far more than any sample takes, so the kernel would never end
JUMPS = {"BRA", "BRX", "CALL", "RET", "EXIT"}
ACCESSES = {"LD", "LDG", "LDS", "ST", "STG", "STS", "LDGSTS"}
WAITS = {"BSYNC", "BAR", "SHFL", "WARPSYNC"}
# Every access completes at once, so fences have nothing to do.
WITHOUT_EFFECT = {"NOP", "YIELD", "MEMBAR", "ERRBAR", "CGAERRBAR", "CCTL", "DEPBAR", "LDGDEPBAR"}


class Observer(Protocol):
    def access(self, threads: Array, addresses: Array, size: int, stores: bool) -> None: ...
    def repeat(self) -> None:
        """A loop goes round again."""


def _access_type(modifiers: tuple[str, ...]) -> tuple[np.dtype[np.generic], int]:
    """The type of each part, and the number of parts."""
    for each in modifiers:
        if each in ("U8", "S8", "U16", "S16"):
            return np.dtype((SIGNED if each[0] == "S" else UNSIGNED)[int(each[1:])]), 1
    return np.dtype(np.uint32), 4 if "128" in modifiers else 2 if "64" in modifiers else 1


class Grid:
    def __init__(self, kernel: Kernel, launch: Launch, observer: Observer) -> None:
        self.code, self.launch, self.observer = kernel.code, launch, observer
        sizes = struct.pack("6I", launch.threads, 1, 1, launch.blocks, 1, 1)
        constants = (sizes.ljust(PARAMETERS_AT, b"\0") + launch.parameters).ljust(8192, b"\0")
        self.registers = Registers({0: constants, 2: kernel.jump_tables.ljust(8192, b"\0")})
        self.numbers = np.arange(launch.blocks * launch.threads, dtype=np.uint32)
        block, thread = np.divmod(self.numbers, np.uint32(launch.threads))
        self.registers.words.update({"SR_CTAID.X": block, "SR_TID.X": thread})
        pitch = -(-(kernel.shared_bytes + launch.shared_bytes + 1024) // 16) * 16
        self.shared = np.full(launch.blocks * pitch, 0xFF, np.uint8)
        self.shared_starts = self.shared.ctypes.data + block.astype(np.int64) * pitch
        self.live = np.ones(len(self.numbers), bool)
        self.paused = {0: self.live}  # the threads at each instruction
        # For each barrier register, the BSSY target at which each thread is expected, or 0. Both
        # arms of a branch may use one register, so it takes the two to name a convergence barrier.
        self.targets: dict[str, Array] = defaultdict(lambda: np.zeros_like(self.numbers))
        self.issued = 0

    def run(self) -> int:
        """Returns the instructions issued, each counted for a whole warp's threads."""
        with np.errstate(all="ignore"):
            for _ in range(MOST_JUMPS):
                if not self.paused:
                    return self.issued
                at, group = self._next_ready()
                self._pause(at, self.paused.pop(at) & ~group)
                self._run_straight(at, group)
        raise TimeoutError(f"{self.launch.name} does not end")

    def _next_ready(self) -> tuple[int, Array]:
        for at in sorted(self.paused):
            if (ready := self._ready(at)).any():
                return at, ready
        waits = ", ".join(str(self.code[at]) for at in self.paused)
        raise RuntimeError(f"all threads of {self.launch.name} wait for each other, at {waits}")

    def _pause(self, at: int, threads: Array) -> None:
        if threads.any():
            self.paused[at] = threads | self.paused.get(at, False)

    def _ready(self, at: int) -> Array:
        """Those of the threads there that need not wait for others."""
        here, step = self.paused[at], self.code[at]
        if step.opcode not in WAITS:
            return here
        missing = self.live & ~here
        if step.opcode == "BSYNC":
            targets = self.targets[step.operands[0]]
            missing &= (targets != 0) & (targets == targets[here].max())
        size = self.launch.threads if step.opcode == "BAR" else WARP
        waits = missing.reshape(-1, size).any(1).repeat(size) & self.registers.truth(step.guard)
        return here & ~waits

    def _run_straight(self, at: int, group: Array) -> None:
        issuing = WARP * int(group.reshape(-1, WARP).any(1).sum())
        is_everyone = not self.paused
        while True:
            step = self.code[at]
            self.issued += issuing
            active = group if step.guard == "PT" else group & self.registers.truth(step.guard)
            if step.opcode in JUMPS:
                self._pause(at + 1, group & ~self._jump(at, step, active))
                return
            if active is group or active.any():
                self.registers.writers = None if is_everyone and active is group else active
                self._execute(step, active)
            at += 1
            if at in self.paused or self.code[at].opcode in WAITS:
                self._pause(at, group)
                return

    def _jump(self, at: int, step: Instruction, active: Array) -> Array:
        """Returns the threads that took it."""
        if step.opcode == "EXIT":
            self.live = self.live & ~active
            return active
        *first, last = step.operands
        targets = np.array([int(last, 0)])
        if step.opcode in ("BRX", "RET"):
            targets = targets + self.registers.unsigned(first[0]).view(np.int32)
            targets += (at + 1) * INSTRUCTION_BYTES * (step.opcode == "BRX")
        elif "DIV" in step.modifiers:  # for a warp that has not converged, which here waits instead
            active = active & False
        elif first and is_predicate(first[0]):
            active = active & self.registers.truth(first[0])
        for target in np.unique(targets[active] if len(targets) > 1 else targets):
            self._pause(target // INSTRUCTION_BYTES, active & (targets == target))
        if step.opcode == "BRA" and targets[0] <= at * INSTRUCTION_BYTES and active.any():
            self.observer.repeat()
        return active

    def _execute(self, step: Instruction, active: Array) -> None:
        r, opcode, operands = self.registers, step.opcode, step.operands
        if opcode in INSTRUCTIONS:
            INSTRUCTIONS[opcode](r, step.modifiers, *operands)
        elif opcode == "BSSY":
            self.targets[operands[0]][active] = int(operands[1], 0)
        elif opcode in ("BSYNC", "BREAK"):
            leaving = active & r.truth(operands[0]) if len(operands) > 1 else active
            self.targets[operands[-1]][leaving] = 0
        elif opcode == "SHFL" and step.modifiers == ("BFLY",):
            values = np.broadcast_to(r.unsigned(operands[2]), active.shape)
            r.write(operands[1], values[self.numbers ^ r.unsigned(operands[3]) % WARP])
        elif opcode in ("LDC", "ULDC"):
            kind, parts = _access_type(step.modifiers)
            value = r.constant(operands[1], 8 * kind.itemsize * parts)
            r.write(operands[0], value if parts > 1 else value.view(kind).astype(np.uint32))
        elif opcode in ACCESSES or (opcode == "ATOMG" and "INC" in step.modifiers):
            self._access(step, active)
        elif opcode not in WITHOUT_EFFECT | WAITS:
            raise NotImplementedError(f"{self.launch.name} has the unknown instruction {step}")

    def _locate(self, step: Instruction, operand: str, active: Array, stores: bool) -> Array:
        """Memory, and the indices in it of each active thread's parts."""
        kind, parts = _access_type(step.modifiers)
        addresses = self.registers.address(operand.rpartition("[")[2].rstrip("]"))
        is_global = operand.startswith("desc")
        if not is_global:
            addresses = addresses % 2**24 + self.shared_starts
        addresses = np.broadcast_to(addresses, active.shape)[active]
        if (addresses % (kind.itemsize * parts)).any():
            raise ValueError(f"{self.launch.name} makes a misaligned access in {step}")
        if is_global:
            self.observer.access(self.numbers[active], addresses, kind.itemsize * parts, stores)
        first = int(addresses.min())
        span = ctypes.c_char * (int(addresses.max()) - first + kind.itemsize * parts)
        indices = (addresses - first) // kind.itemsize + np.arange(parts)[:, None]
        return np.frombuffer(memoryview(span.from_address(first)), kind), indices

    def _access(self, step: Instruction, active: Array) -> None:
        r, operands = self.registers, step.operands

        def receive(to: str, values: Array) -> None:
            for part, loaded in enumerate(values):
                word = np.zeros(len(active), np.uint32)
                word[active] = loaded
                r.write(following(to, part), word)

        def given(register: str) -> Array:
            return np.broadcast_to(r.unsigned(register), active.shape)[active]

        if step.opcode == "LDGSTS":
            source, taken = self._locate(step, operands[1], active, False)
            memory, indices = self._locate(step, operands[0], active, True)
            memory[indices] = source[taken]
        elif step.opcode == "ATOMG":  # all threads count at one address
            memory, indices = self._locate(step, operands[2], active, False)
            counts = (int(memory[0]) + np.arange(indices.size + 1)) % (
                int(given(operands[3])[0]) + 1
            )
            memory[0] = counts[-1]
            receive(operands[1], [counts[:-1]])
        elif step.opcode.startswith("LD"):
            memory, indices = self._locate(step, operands[1], active, False)
            receive(operands[0], memory[indices])
        else:
            memory, indices = self._locate(step, operands[0], active, True)
            memory[indices] = [given(following(operands[1], part)) for part in range(len(indices))]
