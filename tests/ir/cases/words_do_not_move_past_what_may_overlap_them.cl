// 2: load
// 2: store
__kernel void k(__global int* out, __global const int* in) {
    for (int i = 0; i < 2; i++) out[i] = in[i];
}
