// 0: if
// 1: select
__kernel void k(__global float* x) {
    float v = x[0];
    if (v < 0) v = v * 2; else v = v + 1;
    x[0] = v;
}
