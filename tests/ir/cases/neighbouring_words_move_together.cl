// 1: load
// 1: store
__kernel void k(__global int* restrict out, __global const int* in) {
    for (int i = 0; i < 4; i++) out[i] = in[3 - i];
}
