// 1: ^ +%\d+ = load
__kernel void k(__global int* out, __global const int* restrict in, int n) {
    for (int i = 0; i < n; i++) out[i] = in[0];
}
