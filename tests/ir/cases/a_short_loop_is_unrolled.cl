// 0: loop
// 4: store
__kernel void k(__global int* out) { for (int i = 0; i < 4; i++) out[i * 2] = i; }
