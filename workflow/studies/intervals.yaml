# A methods paper's whole simulation: the estimator in intervals_lab.py, beside three of ours.
title: Estimating a total from counts with false zeros
output: results-intervals
draws: {precision: 0.05, at_least: 20, at_most: 50}
replicates: 1
methods: [ztp, zip, auto, {name: EM, use: "intervals_lab:em"}]
metrics: [total, coverage, {use: factor_match_score, weights: true}]

experiments:
  losses:
    size: 15
    rank: 2
    generator: gamma
    alpha: 9
    noise: [poisson, {use: nb, dispersion: 0.3}]
    sampling: [{name: at random, use: bernoulli}, {name: at high rates, use: "intervals_lab:overload"}]
    fraction: [0.6, 0.9]
