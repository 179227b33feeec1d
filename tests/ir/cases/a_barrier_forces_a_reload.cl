// 2: load local
__kernel void k(__global int* out, __local int* p) {
    int a = p[0];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[0] = a + p[0];
}
