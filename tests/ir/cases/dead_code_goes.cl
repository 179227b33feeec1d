// 0: load|loop
__kernel void k(__global int* out, int n) {
    int unused = 0;
    for (int i = 0; i < n; i++) unused += out[i];
    out[0] = 1;
}
