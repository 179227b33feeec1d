// SHA-256 (FIPS 180-4) of one padded 64-byte block for each work-item.
__constant uint INITIAL[8] = {
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
};

__constant uint ROUND[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

uint rotr(uint x, uint n) { return rotate(x, 32 - n); }

__kernel void sha256(__global const uint* restrict blocks, __global uint* restrict digests) {
    size_t id = get_global_id(0);
    uint w[16];
    #pragma unroll
    for (int i = 0; i < 16; i++)
        w[i] = blocks[16 * id + i];

    uint a = INITIAL[0], b = INITIAL[1], c = INITIAL[2], d = INITIAL[3];
    uint e = INITIAL[4], f = INITIAL[5], g = INITIAL[6], h = INITIAL[7];
    #pragma unroll
    for (int i = 0; i < 64; i++) {
        if (i >= 16) {
            uint far = w[(i - 15) & 15], near = w[(i - 2) & 15];
            w[i & 15] += (rotr(far, 7) ^ rotr(far, 18) ^ (far >> 3)) + w[(i - 7) & 15]
                       + (rotr(near, 17) ^ rotr(near, 19) ^ (near >> 10));
        }
        uint t1 = h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + bitselect(g, f, e)
                + ROUND[i] + w[i & 15];
        uint t2 = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + bitselect(b, c, a ^ b);
        h = g; g = f; f = e; e = d + t1;
        d = c; c = b; b = a; a = t1 + t2;
    }

    __global uint* digest = digests + 8 * id;
    digest[0] = INITIAL[0] + a; digest[1] = INITIAL[1] + b;
    digest[2] = INITIAL[2] + c; digest[3] = INITIAL[3] + d;
    digest[4] = INITIAL[4] + e; digest[5] = INITIAL[5] + f;
    digest[6] = INITIAL[6] + g; digest[7] = INITIAL[7] + h;
}
