"""Files as people paste them: with host code, missing headers, mistakes and what we refuse."""

import re

import numpy as np
import pytest

import gpukern as gk
from gpukern.toolchains.declarations import scan, with_members

FILL = "__global__ void fill(int* x) { x[threadIdx.x] = 7; }\n"


def assert_fills(program):
    x = np.zeros(3, np.int32)
    program.fill[1, 3](x)
    assert x.tolist() == [7, 7, 7]


def test_host_code_is_left_out_and_that_is_said_once():
    source = f"""#include <cuda_runtime.h>
    #include <torch/extension.h>
    #include <cublas_v2.h>
    #include <stdio.h>
    #define CHECK(call) do {{ cudaError_t e = call; }} while (0)
    static cudaStream_t x;
    struct Timer {{ cudaEvent_t start; void stop() {{ cudaEventRecord(start); }} }};
    struct Both {{ int n; void show() {{ LOG(n); }} __device__ int get() {{ return n; }} }};
    {FILL.replace("7", "Both{7}.get()")}
    torch::Tensor wrapper(torch::Tensor t) {{ fill<<<1, 3>>>(t.data_ptr<int>()); return t; }}
    void helper(Timer timer) {{ CHECK(0); }}
    PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ m.def("wrapper", &wrapper); }}
    int main() {{ printf("}}"); run([] __device__(int i) {{ return i; }}); }}"""
    program = gk.compile(source, options="-Werror")
    assert_fills(program)
    assert [each.message for each in program.warnings] == ["host code is not run"]


def test_the_users_macros_do_not_reach_our_headers():
    source = """#define M 1
    #define K(a) a
    #ifndef INFINITY
    #define INFINITY 0
    #endif
    #include <mma.h>
    #include "cooperative_groups.h"
    #define v 2
    #include <curand_kernel.h>
    #include <hip/hip_fp16.h>
    __global__ void fill(int* out) {
        assert(false);
        out[cooperative_groups::this_thread_block().thread_rank()] =
            K(M) + v + B + T + x + count + (INFINITY > 9) + __half2float(__float2half(N));
    }"""
    options = "-DB=1 -DT -DN=-1 -Dx=2 -Dcount=0 -DNDEBUG -Werror"
    assert_fills(gk.compile(source, options=options))


@pytest.mark.slow
def test_the_standard_library_works_beside_our_headers():
    source = """#include <algorithm>
    #include <cmath>
    #include <cstdio>
    #include <iostream>
    #include <limits>
    #include <vector>
    using namespace std;
    __global__ void fill(int* x) {
        float one = std::sqrt(1.f + x[threadIdx.x]) * std::numeric_limits<bool>::max();
        x[threadIdx.x] = std::min(int(pow(one, 2) + max(6, 2u) + std::isnan(one)), 9);
    }
    void show(const vector<int>& v) { cout << v[0] << endl; }"""
    assert_fills(gk.compile(source))


@pytest.mark.parametrize(
    ("use", "name"),
    [
        ('asm volatile("mov.u32 %0, %%laneid;"\n : "=r"(*x));', "inline PTX"),
        ('asm("add.f32 %0, %0, %0;" : "+f"(*(float*)x));', "inline PTX"),
        ("*x = tex2D<int>(0, 1, 2);", "a texture"),
        ("cublasSdot(0, 1, x);", "cuBLAS"),
        ("thrust::sort(thrust::seq, x, x + 4);", "Thrust"),
        ("typedef cub::BlockReduce<int, 64> Reduce; __shared__ Reduce::TempStorage s;", "CUB"),
        ("rocwmma::fragment<int> f;", "rocWMMA"),
        ("__shared__ cuda::barrier<cuda::thread_scope_block> b;", "<cuda/barrier>"),
        ("fill<<<1, 1>>>(x);", "dynamic parallelism"),
        ("cooperative_groups::this_grid().sync();", "a grid-wide sync"),
        ("x[0] = *(int*)malloc(4);", "the device's heap"),
        ("*(int**)x = new int[4];", "the device's heap"),
        ("cuda::atomic_ref<int> counter(*x);", "libcu++"),
    ],
)
@pytest.mark.sampled
def test_what_is_refused_is_named_and_stops_only_the_kernels_that_use_it(use, name):
    headers = "#include <cub/cub.cuh>\n#include <cooperative_groups.h>\n"
    helper = f"__device__ void helper(int* x) {{\n{use}\n}}\n"
    program = gk.compile(f"{headers}{FILL}{helper}__global__ void user(int* x) {{ helper(x); }}")
    assert_fills(program)
    with pytest.raises(gk.Error, match=f"{re.escape(name)}.* is not supported") as caught:
        program.user  # noqa: B018
    assert caught.value.line == 5 and [each.line for each in program.warnings] == [5]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("__global__ void k(int* x) { /* é */ *x = @thredIdx.x; }", "did you mean 'threadIdx'"),
        ("__global__ void k(int* x) { *x = 1@ }", "expected ';'"),
        ("__global__ void k(@half* x) {}", "#include <cuda_fp16.h>"),
        ("int f() { return 1; }\n__global__ void k(int* x) { *x = @f(); }", "marked __device__"),
        ("struct P { @flaot a; int b; };\n__global__ void k(P* p) { p->b = 1; }", "'flaot'"),
        ("__global__ void k(char* x) { @__shfl_sync(1, 1, 1, 1, 1); }", "at most 4"),
        ('__global__ void k(float* x) { @asm("exit;"); }', "inline PTX"),
        ("using namespace cub;\n__global__ void k() { @WarpScan<int> s; }", "CUB is not"),
        ("using B = cuda::barrier<1>;\n__global__ void k() { @B b; }", "<cuda/barrier>"),
        ("__global__ void k() { {\n}\nint main() @{ k<<<1, 1>>>(); }", "expected '}'"),
        (
            "template <class T> struct N { static const int n = 1; };\n"
            "template <> struct N<int> { static const int n = @two; };\n"
            "__global__ void k(int* x) { *x = N<int>::n; }",
            "'two'",
        ),
    ],
)
def test_a_mistake_in_device_code_is_an_error_at_its_place(source, message):
    before = source.partition("@")[0]
    with pytest.raises(gk.CompileError, match=re.escape(message)) as caught:
        gk.compile(source.replace("@", ""), lang="cuda")
    place = (before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1)
    assert (caught.value.line, caught.value.column) == place


def test_a_missing_return_and_a_wrong_format_are_warnings_and_lose_no_code():
    program = gk.compile("""__device__ int put(int* x) { x[threadIdx.x] = 7; }
    __global__ void fill(int* x) { put(x); if (*x < 0) printf("%d", 1.5); }""")
    assert sorted(each.line for each in program.warnings) == [1, 2]
    assert_fills(program)


def test_undefined_behaviour_faults_at_its_line():
    program = gk.compile("""__global__ void null(int* x) { int* p = 0; if (!*x) *p = 1; }
    __global__ void unset(int* x) { int* p; *p = 1; }
    __global__ void endless(int* x) { for (unsigned i = *x; i >= 0; i--) ++*x; }""")
    for line, kernel in enumerate((program.null, program.unset, program.endless), 1):
        with pytest.raises(gk.KernelFault) as caught:
            kernel[1, 1](np.zeros(1, np.int32), max_steps=100)
        assert caught.value.line == line


def test_a_struct_with_pointers_takes_an_argument_for_each_member(tmp_path):
    gk.compile("""typedef struct { char skip; const float* values; int size[2]; } Row;
    struct Job { Row row; float* sum; };
    static __constant__ float scale;
    __global__ void add(Job job) {
        for (int i = job.row.skip; i < job.row.size[1]; i++) *job.sum += scale * job.row.values[i];
    }""").save(tmp_path / "add.elf")
    program, total = gk.load(tmp_path / "add.elf"), np.zeros(1, np.float32)
    program.symbols["scale"][:] = 10
    program.add[1, 1](2, np.arange(9, dtype=np.float32), ([0, 5],), job_sum=total)
    assert total[0] == 10 * (2 + 3 + 4)
    with pytest.raises(gk.LaunchError, match="'job_row_values' points to float"):
        program.add[1, 1](2, np.arange(9.0), ([0, 5],), total)


def test_a_class_may_have_a_virtual_destructor_and_goes_by_its_typedef():
    source = """struct Base { __device__ virtual int get() = 0; __device__ virtual ~Base() {} };
    struct Seven : Base { __device__ int get() { return 7; } };
    typedef struct node_s { int key; __device__ node_s(int) {} } Node;
    __global__ void touch(Node* nodes) {}
    __global__ void fill(int* x) { Seven seven; Base* b = &seven; x[threadIdx.x] = b->get(); }"""
    program = gk.compile(source, options="-O0")
    assert_fills(program)
    assert program.dtype("Node").names == ("key",)


def test_a_missing_header_is_a_warning_unless_an_if_hides_it():
    program = gk.compile(f'#include "mine.h"\n#ifdef _WIN32\n#include <windows.h>\n#endif\n{FILL}')
    assert [(each.message, each.line) for each in program.warnings] == [("cannot find 'mine.h'", 1)]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("scale", "'scale' is a template"),
        ("scale<float>", "cannot make scale<float>: the arguments do not fit"),
        ("scale<nine>", "undeclared identifier 'nine'"),
        ("scale<0>", "static assertion failed"),
        ("scael<1>", "did you mean 'scale'"),
        ("scale<1>; int x", "names no instance"),
    ],
)
def test_a_wrong_instance_is_explained(name, message):
    source = "template <int N> __global__ void scale(int* x) { static_assert(N); *x *= N; }"
    with pytest.raises(gk.Error, match=re.escape(message)):
        gk.compile(source)[name]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"target": "tahiti"}, "gfx1100 and gfx942"), ({"options": "--calls keep"}, "not an option")],
)
def test_what_only_our_own_compiler_has_is_refused(arguments, message):
    with pytest.raises(gk.CompileError, match=message):
        gk.compile(FILL, **arguments)


def test_declarations_are_found_by_their_brackets():
    text = """namespace a::b { extern "C" { void f(int) { "}"; '{'; /* } */ R"x(})x"; } } }
    template <class T = int, bool = (1 > 2)> struct __align__(8) S : Base<T> {
    public:
        S() : x{1}, y{2} { }
        int x = 1'000, y;
    } s;
    #define OPEN {
    DEFINE(add, +)
    __global__ void __launch_bounds__(64) k(int* x) { }
    auto l = [](int) { return 1; };"""
    found = [(d.name, d.is_function, d.namespaces) for d in with_members(scan(text).declarations)]
    assert found == [
        ("f", True, ("a", "b")),
        *[("S", False, ()), ("S", True, ()), ("x", False, ())],
        *[("DEFINE", True, ()), ("k", True, ()), ("l", False, ())],
    ]
