# Past the first paper's grid: where it says that ZTP degrades, a wrong rank, and the default
# estimator beside the paper's three and two baselines.
output: results-beyond
replicates: 5

experiments:
  tiny_rates:
    size: 100
    beta: [1e-3, 0.01]
    alpha: [0.5, 1]
    fraction: [0.05, 0.2, 0.5, 1]
  wrong_rank:
    size: 100
    fit_rank: [1, 2, 3, 5, 8]
    fraction: 0.2
  auto:
    methods: [poisson, oracle, ztp, auto, rank_one, constant]
    generator: [uniform, gamma]
    size: 100
    fraction: [0.02, 0.1, 0.5]
    replicates: 2
