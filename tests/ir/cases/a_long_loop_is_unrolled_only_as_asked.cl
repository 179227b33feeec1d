// 2: loop
// 2: break
// 5: store
__kernel void k(__global int* out) {
    for (int i = 0; i < 4000; i++) out[i * 2] = i;
#pragma unroll 4
    for (int i = 0; i < 4000; i++) out[i * 3] = i;
}
