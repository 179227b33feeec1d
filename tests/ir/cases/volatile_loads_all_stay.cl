// 2: volatile load
__kernel void k(__global volatile int* restrict p, __global int* out) { out[0] = p[0] + p[0]; }
