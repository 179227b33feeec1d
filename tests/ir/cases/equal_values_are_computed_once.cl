// 1: imul
__kernel void k(__global int* out, int a, int b) { out[0] = a * b; if (a) out[1] = b * a; }
