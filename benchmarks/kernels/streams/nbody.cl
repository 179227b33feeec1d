// Four probes for each work-item: independent streams for a VLIW to pack.
#ifndef UNROLL
#define UNROLL 8
#endif

__kernel void nbody_by_four(__global const float4* restrict probes,
                            __global const float4* restrict bodies,
                            __global float4* restrict pulls, int count, float softening) {
    size_t first = 4 * get_global_id(0);
    float3 here[4], pull[4];
    for (int n = 0; n < 4; n++) {
        here[n] = probes[first + n].xyz;
        pull[n] = 0.0f;
    }
    #pragma unroll UNROLL
    for (int j = 0; j < count; j++) {
        float4 body = bodies[j];
        for (int n = 0; n < 4; n++) {
            float3 way = body.xyz - here[n];
            float inverse = rsqrt(way.x * way.x + way.y * way.y + way.z * way.z + softening);
            pull[n] += way * (body.w * inverse * inverse * inverse);
        }
    }
    for (int n = 0; n < 4; n++) pulls[first + n] = (float4)(pull[n], 0.0f);
}
