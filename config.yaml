# A small version of the study in López, Dunlavy and Lehoucq: all five figures, in a few minutes on
# two cores. workflow/studies/paper.yaml is the whole of it, and docs/studies.md explains the keys.
output: results
seed: 0
replicates: 3
methods: [poisson, oracle, ztp]

experiments:
  vary_fraction: # Figures 1 and 2
    size: 100
    order: 3
    rank: 5
    beta: 1
    alpha: 2.5
    fraction: [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 0.75, 1]
  vary_beta: # Figure 3
    size: 100
    beta: [1e-3, 0.01, 0.1, 1]
    alpha: 2.5
    fraction: [0.02, 0.05, 0.2, 1]
  vary_alpha: # Figure 4
    size: 100
    beta: 0.1
    alpha: [2.5, 5, 10, 25, 50]
    fraction: [0.02, 0.05, 0.2, 1]
  vary_size: # Figure 5
    size: [50, 200]
    beta: 1
    alpha: 2.5
    fraction: [0.02, 0.05, 0.2, 1]
    replicates: 2
  matrix: # McRae and Davenport's estimator; workflow/studies/matrix.yaml is their study
    methods: [oracle, ztp, nuclear]
    size: 200
    order: 2
    generator: gamma
    beta: 10
    alpha: 10
    sampling: bernoulli
    fraction: [0.2, 0.4, 0.7, 1]
