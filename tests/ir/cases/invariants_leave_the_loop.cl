// 1: ^%\d+ = imul
// 0: ^ +%\d+ = imul
__kernel void k(__global int* out, int a, int b) { for (int i = 0; i < a; i++) out[i] = a * b; }
