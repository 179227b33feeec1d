// Four blocks for each work-item, one in each component: independent streams for a VLIW to pack.
#include "../sha256.cl"

uint4 rotr4(uint4 x, uint n) { return rotate(x, (uint4)(32 - n)); }

__kernel void sha256_by_four(__global const uint4* restrict blocks,
                             __global uint4* restrict digests) {
    size_t id = get_global_id(0);
    uint4 w[16], s[8];
    for (int i = 0; i < 16; i++) w[i] = blocks[16 * id + i];
    for (int i = 0; i < 8; i++) s[i] = INITIAL[i];
    #pragma unroll
    for (int i = 0; i < 64; i++) {
        if (i >= 16) {
            uint4 far = w[(i - 15) & 15], near = w[(i - 2) & 15];
            w[i & 15] += (rotr4(far, 7) ^ rotr4(far, 18) ^ (far >> 3)) + w[(i - 7) & 15]
                       + (rotr4(near, 17) ^ rotr4(near, 19) ^ (near >> 10));
        }
        uint4 a = s[0], e = s[4];
        uint4 t1 = s[7] + (rotr4(e, 6) ^ rotr4(e, 11) ^ rotr4(e, 25)) + bitselect(s[6], s[5], e)
                 + ROUND[i] + w[i & 15];
        uint4 t2 = (rotr4(a, 2) ^ rotr4(a, 13) ^ rotr4(a, 22)) + bitselect(s[1], s[2], a ^ s[1]);
        for (int j = 7; j > 0; j--) s[j] = s[j - 1];
        s[4] += t1;
        s[0] = t1 + t2;
    }
    for (int i = 0; i < 8; i++) digests[8 * id + i] = INITIAL[i] + s[i];
}
