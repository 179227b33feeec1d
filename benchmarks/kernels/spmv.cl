// y = A x for a sparse matrix in compressed rows, one row for each work-item.
__kernel void spmv(__global const int* restrict row_starts, __global const int* restrict columns,
                   __global const float* restrict values, __global const float* restrict x,
                   __global float* restrict y) {
    size_t row = get_global_id(0);
    float sum = 0.0f;
    for (int i = row_starts[row]; i < row_starts[row + 1]; i++)
        sum += values[i] * x[columns[i]];
    y[row] = sum;
}
