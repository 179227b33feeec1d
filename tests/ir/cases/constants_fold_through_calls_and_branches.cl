// 1: store .* 42$
// 0: call|if
int pick(int a, int b) { if (a > b) return a * b; return 0; }
__kernel void k(__global int* out) { out[0] = pick(7, 6); }
