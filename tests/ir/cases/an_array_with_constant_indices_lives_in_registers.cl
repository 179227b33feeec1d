// 0: private|loop
__kernel void k(__global uint* out, uint seed) {
    uint w[64];
    for (int i = 0; i < 64; i++) w[i] = i < 2 ? seed + i : w[i - 1] * w[i - 2] + (w[i - 1] >> 3);
    out[0] = w[63];
}
