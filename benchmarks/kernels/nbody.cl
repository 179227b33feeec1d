// The pull of every body (x, y, z, mass) on each probe.
__kernel void nbody(__global const float4* restrict probes, __global const float4* restrict bodies,
                    __global float4* restrict pulls, int count, float softening) {
    size_t i = get_global_id(0);
    float3 here = probes[i].xyz;
    float3 pull = 0.0f;
    for (int j = 0; j < count; j++) {
        float4 body = bodies[j];
        float3 way = body.xyz - here;
        float inverse = rsqrt(way.x * way.x + way.y * way.y + way.z * way.z + softening);
        pull += way * (body.w * inverse * inverse * inverse);
    }
    pulls[i] = (float4)(pull, 0.0f);
}
