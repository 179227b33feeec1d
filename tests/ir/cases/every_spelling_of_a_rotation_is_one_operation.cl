// 5: bitalign
// 0: ushr|ior|ixor
__kernel void k(__global uint* p, __global ulong* q, uint n) {
    p[0] = p[0] << 5 | p[0] >> 27;
    p[2] = p[2] >> 9 ^ p[2] << 23;
    p[4] = p[4] << n | p[4] >> (32 - n);
    q[0] = q[0] << 7 | q[0] >> 57;
}
