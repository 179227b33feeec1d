__kernel void tiled(__global const float* a, __global const float* b, __global float* c,
                    int inner, int columns) {
    __local float a_tile[16][16], b_tile[16][16];
    int x = get_local_id(0), y = get_local_id(1);
    int column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int start = 0; start < inner; start += 16) {
        a_tile[y][x] = a[row * inner + start + x];
        b_tile[y][x] = b[(start + y) * columns + column];
        barrier(CLK_LOCAL_MEM_FENCE);  // The tiles are whole.
        for (int k = 0; k < 16; k++)
            sum += a_tile[y][k] * b_tile[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);  // No one still reads them.
    }
    c[row * columns + column] = sum;
}
