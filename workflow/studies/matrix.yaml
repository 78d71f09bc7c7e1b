# McRae and Davenport's estimator beside its theory. `delta: noise` is the least delta at which the
# true M is feasible, so that bound (5) applies to every fit.
output: results-matrix
replicates: 10
methods: nuclear
solver: {delta: noise}

experiments:
  vary_p: &base
    order: 2
    size: 300
    rank: 5
    generator: gamma
    beta: 10
    alpha: 10
    sampling: bernoulli
    fraction: [0.1, 0.2, 0.3, 0.5, 0.7, 1]
    methods: [nuclear, oracle, ztp]
  vary_rank:
    <<: *base
    methods: nuclear
    rank: [1, 2, 4, 8, 16]
    fraction: 0.5
  vary_size:
    <<: *base
    methods: nuclear
    size: [100, 200, 400, 800]
    fraction: 0.5
  vary_rate: # The mean rate is half of alpha.
    <<: *base
    methods: nuclear
    beta: 0
    alpha: [1, 4, 16, 64, 256]
    fraction: 1
  hard_variance: # Theorem 2: rows at two levels that the noise makes hard to tell apart
    shape: [400, 100]
    rank: 5
    generator: block_variance
    beta: 9
    alpha: 10
    sampling: bernoulli
    fraction: [0.1, 0.2, 0.5, 1]
  hard_missing: # Theorem 3: rows that are on or off, and may go unobserved
    shape: [400, 100]
    rank: 5
    generator: block_missing
    alpha: 10
    sampling: bernoulli
    fraction: [0.03, 0.1, 0.3, 0.7]
