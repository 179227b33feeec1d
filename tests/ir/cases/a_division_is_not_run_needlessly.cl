// 1: if
__kernel void k(__global uint* x, uint n) { uint v = x[0]; if (n) v /= n; x[0] = v; }
