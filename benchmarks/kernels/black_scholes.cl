// The prices of European call and put options.

// The normal distribution, by Abramowitz and Stegun's formula 26.2.17.
float normal_cdf(float x) {
    float t = 1.0f / (1.0f + 0.2316419f * fabs(x));
    float series = t * (0.319381530f + t * (-0.356563782f + t * (1.781477937f
                 + t * (-1.821255978f + t * 1.330274429f))));
    float tail = 0.39894228f * exp(-0.5f * x * x) * series;
    return x > 0.0f ? 1.0f - tail : tail;
}

__kernel void black_scholes(__global const float* restrict prices,
                            __global const float* restrict strikes,
                            __global const float* restrict years, __global float* restrict calls,
                            __global float* restrict puts, float rate, float volatility) {
    size_t i = get_global_id(0);
    float price = prices[i], strike = strikes[i], time = years[i];
    float spread = volatility * sqrt(time);
    float d1 = (log(price / strike) + (rate + 0.5f * volatility * volatility) * time) / spread;
    float n1 = normal_cdf(d1), n2 = normal_cdf(d1 - spread);
    float discounted = strike * exp(-rate * time);
    calls[i] = price * n1 - discounted * n2;
    puts[i] = discounted * (1.0f - n2) - price * (1.0f - n1);
}
