// With 33 words in a row, the words of a column lie in 32 different banks.
__kernel void turn(__global const float* x, __global float* y) {
    __local float tile[32][33];
    int column = get_local_id(0), row = get_local_id(1);
    int i = get_global_id(1) * get_global_size(0) + get_global_id(0);
    tile[row][column] = x[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[i] = tile[column][row];
}
