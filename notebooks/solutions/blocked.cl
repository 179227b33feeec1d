// A work-item makes four rows of four columns. Launch it on a quarter of each side.
__kernel void blocked(__global const float4* restrict a, __global const float4* restrict b,
                      __global float4* restrict c, int inner, int columns) {
    int column = get_global_id(0), top = 4 * get_global_id(1);
    int a_width = inner / 4, width = columns / 4;
    float4 sums[4] = {0, 0, 0, 0};
    for (int k = 0; k < a_width; k++) {
        __global const float4* down = b + 4 * k * width + column;
        float4 b0 = down[0], b1 = down[width], b2 = down[2 * width], b3 = down[3 * width];
        for (int r = 0; r < 4; r++) {
            float4 across = a[(top + r) * a_width + k];
            sums[r] = sums[r] + across.x * b0 + across.y * b1 + across.z * b2 + across.w * b3;
        }
    }
    for (int r = 0; r < 4; r++)
        c[(top + r) * width + column] = sums[r];
}
