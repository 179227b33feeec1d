// 2: load
__kernel void k(__global int* out, __global const int* in) { out[0] = in[0]; out[2] = in[0]; }
