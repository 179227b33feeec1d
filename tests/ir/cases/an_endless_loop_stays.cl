// 1: loop
__kernel void k(int n) { while (n != 1) n += 2; }
