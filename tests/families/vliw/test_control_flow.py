import itertools
import random

import numpy as np
import pytest

from gpukern.core.diagnostics import CompileError, KernelFault
from gpukern.families.vliw.isa import CF, AluClause, Label
from tests.families.vliw.machine import alu, build, flow, launch, loop, run, store, store_on, when
from tests.support.kernels import load_binary

SIZE = 150
REGISTERS = range(2, 7)
WORD = 2**32


class Leave(Exception):
    pass


class Generator:
    """Makes random structured code, and a Python function that does the same for one work-item."""

    def __init__(self, seed, chip):
        self.rng = random.Random(seed)
        self.has_alu_break = chip != "cayman"
        self.counters = itertools.count(8)
        self.subroutines = []

    def block(self, depth, last):
        parts = [self.statement(depth, last) for _ in range(self.rng.randint(1, 3))]
        return [item for code, _ in parts for item in code], lambda r: [f(r) for _, f in parts]

    def statement(self, depth, last):
        kinds = [self.assign] * 2 + [self.branch, self.branch, self.repeat, self.call] * (depth > 0)
        return self.rng.choice(kinds + [self.leave] * bool(last))(depth - 1, last)

    def assign(self, depth, last):
        d, a, b = (self.rng.choice(REGISTERS) for _ in range(3))
        k = self.rng.getrandbits(32)
        code = alu(f"y XOR_INT _ R{a}.x {k}; x ADD_INT R{d}.x PV.y R{b}.x")
        return [code], lambda r: r.update({d: ((r[a] ^ k) + r[b]) % WORD})

    def test(self):
        a, limit = (
            self.rng.choice(REGISTERS),
            self.rng.choice([0, WORD - 1, *[self.rng.getrandbits(32)] * 4]),
        )
        return f"SETGT_UINT _ R{a}.x {limit}", lambda r: r[a] > limit

    def branch(self, depth, last):
        (test, holds), (code, then) = self.test(), self.block(depth, last)
        other, otherwise = self.block(depth, last) if self.rng.random() < 0.5 else (None, len)
        if other and self.rng.random() < 0.3:
            head = alu(f"x PRED_{test} exec", "ALU_PUSH_BEFORE")
            switch, pop = alu("x NOP _", "ALU_ELSE_AFTER"), alu("x NOP _", "ALU_POP_AFTER")
            items = [head, *code, switch, *other, pop]
        else:
            items = when(test, code, other)
        return items, lambda r: then(r) if holds(r) else otherwise(r)

    def leave(self, depth, last):
        (test, holds), kind = self.test(), self.rng.choice(["BREAK", "CONTINUE"])
        by_clause = self.has_alu_break and self.rng.random() < 0.5

        def model(r):
            if holds(r) != by_clause:
                raise Leave(kind)

        if by_clause:
            return [alu(f"x PRED_{test} exec", f"ALU_{kind}")], model
        return when(test, [flow(f"LOOP_{kind}", last)]), model

    def repeat(self, depth, last):
        n, a = next(self.counters), self.rng.choice(REGISTERS)
        body = []

        def turn(last):
            code, model = self.block(depth, last)
            body.append(model)
            done = when(f"SETE_INT _ R{n}.x 0", [flow("LOOP_BREAK", last)])
            return [*done, alu(f"x SUB_INT R{n}.x R{n}.x 1"), *code]

        def model(r):
            for _ in range(r[a] >> 30):
                try:
                    body[0](r)
                except Leave as leave:
                    if leave.args == ("BREAK",):
                        break

        return [alu(f"x LSHR R{n}.x R{a}.x 30"), *loop(turn)], model

    def call(self, depth, last):
        entry, (code, model) = Label(), self.block(depth, None)
        self.subroutines += [entry, *code, flow("RETURN")]
        (between, step) = self.assign(depth, last)
        items = [flow("CALL", entry), *between, flow("CALL", entry)]
        return items, lambda r: (model(r), step(r), model(r))


def with_separate_pushes(items):
    """Cayman's ALU_PUSH_BEFORE fails in nested loops."""
    for item in items:
        if isinstance(item, AluClause) and item.opcode is CF["ALU_PUSH_BEFORE"]:
            yield flow("PUSH")
            item.opcode = CF["ALU"]
        yield item


@pytest.mark.parametrize("seed", range(90))
@pytest.mark.sampled
def test_random_branches_loops_and_calls_do_what_each_work_item_would_alone(seed):
    chip = ("rv770", "cypress", "cayman")[seed % 3]
    generator = Generator(seed, chip)
    code, model = generator.block(3, None)
    factors = {n: generator.rng.getrandbits(32) for n in REGISTERS}
    start = (f"x LSHL _ R0.w {21 + n}; x XOR_INT R{n}.x PV.x {k}" for n, k in factors.items())
    main = [alu(";".join(start)), *code, store_on(chip, 2)]
    if chip == "cayman":
        main, generator.subroutines = (
            list(with_separate_pushes(each)) for each in (main, generator.subroutines)
        )
    out = np.zeros(SIZE, np.uint32)
    binary = {"chip": chip, "subroutines": generator.subroutines, "gprs": 100}
    run(main, SIZE, engine="native" if seed < 6 else "numpy", binary=binary, out=out)
    for item in range(SIZE):
        registers = {n: (item << 21 + n) % WORD ^ k for n, k in factors.items()}
        model(registers)
        assert out[item] == registers[2]


def test_a_bundle_reads_before_it_writes():
    out = np.zeros((64, 2), np.uint32)
    code = "x MOV R2.x 7 | y MOV R2.y R0.w; x MOV R2.x R2.y | y MOV R2.y R2.x; x LSHL R1.x R1.x 1"
    run([alu(code), store(0, 2, "xy__")], 64, out=out)
    assert out.tolist() == [[item, 7] for item in range(64)]


def test_predicated_operations_write_only_their_lanes():
    out = np.zeros(64, np.uint32)
    both = "x MOV R2.x 5 predicated:3 | t MOV R2.x 9 predicated:2"
    run([alu(f"x PRED_SETGT_UINT _ R0.w 9 pred; {both}"), store(0, 2)], 64, out=out)
    assert out.tolist() == [9] * 10 + [5] * 54


def test_each_lane_indexes_registers_by_its_own_address():
    out = np.zeros(64, np.uint32)
    fill = ";".join(f"x MOV R{12 + n}.x {10 * n}" for n in range(4))
    code = f"{fill}; x AND_INT _ R0.w 3; x MOVA_INT _ PV.x; x ADD_INT R12[A].x R12[A].x R0.w"
    run([alu(code), store(0, 13)], 64, out=out)
    assert out.tolist() == [10 + item * (item % 4 == 1) for item in range(64)]
    with pytest.raises(KernelFault, match="beyond the kernel's registers"):
        run([alu("x MOVA_INT _ R0.w; x MOV R2.x R12[A].x")], 64)


def test_an_endless_loop_faults_at_its_line():
    binary = build(loop(lambda last: [alu("x ADD_INT R2.x R2.x 1")]))
    with pytest.raises(KernelFault, match="still in this loop") as caught:
        launch(binary, {}, 64, max_steps=10_000)
    assert caught.value.line == 3


@pytest.mark.parametrize(
    ("main", "fields", "message"),
    [
        ([flow("POP", pops=1)], {}, "no PUSH to match"),
        ([flow("LOOP_BREAK")], {}, "in no loop"),
        ([flow("RETURN")], {}, "must end a subroutine"),
        (loop(lambda last: [flow("PUSH")]), {}, "before the POP"),
        (loop(lambda last: when("SETE_INT _ 0 0", [])), {"stack_entries": 1}, "needs 2 stack"),
        ([alu("x MOV R16.x 0")], {}, "only 16 registers"),
        ([store(3, 0)], {}, "nothing is bound"),
        ([alu("x KILLE _ 0 0")], {}, "not emulated"),
    ],
)
def test_code_that_the_chip_would_get_wrong_is_refused(main, fields, message):
    with pytest.raises(CompileError, match=message):
        load_binary(build(main, **fields))


def test_a_broken_rule_is_reported_on_its_line():
    with pytest.raises(CompileError, match=r"reads PV\.x, which the bundle before") as caught:
        load_binary(build([alu("x MOV R2.x 1"), alu("x MOV R3.x PV.x")]))
    assert caught.value.line == 2


def test_recursion_is_refused():
    entry = Label()
    subroutines = [entry, flow("CALL", entry), flow("RETURN")]
    with pytest.raises(CompileError, match="recursive"):
        load_binary(build([flow("CALL", entry)], subroutines=subroutines))
