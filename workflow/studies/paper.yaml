# The whole study of López, Dunlavy and Lehoucq, section 2: 10 settings x 24 fractions x
# 50 replicates x 3 methods = 36,000 fits. Order 3 and rank 5 throughout.
output: results-paper
seed: 0
replicates: 50
methods: [poisson, oracle, ztp]

experiments:
  vary_fraction: # Figures 1 and 2
    size: 100
    beta: 1
    alpha: 2.5
    fraction: &fractions
      [0.01, 0.02, 0.03, 0.04, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4,
       0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1]
  vary_beta: # Figure 3
    size: 100
    beta: [1e-3, 0.01, 0.1, 1]
    alpha: 2.5
    fraction: *fractions
  vary_alpha: # Figure 4
    size: 100
    beta: 0.1
    alpha: [2.5, 5, 10, 25, 50]
    fraction: *fractions
  vary_size: # Figure 5
    size: [50, 200]
    beta: 1
    alpha: 2.5
    fraction: *fractions
