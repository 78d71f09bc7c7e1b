# Our estimators beside pyttb's and TensorLy's, which the two modules beside this file wrap.
# It needs both: pip install pyttb tensorly. docs/own-parts.md explains how.
output: results-race
draws: 5
replicates: 1
methods:
  - poisson
  - oracle
  - ztp
  - auto
  - {name: pyttb, use: "pyttb_apr:cp_apr"}
  - {name: TensorLy, use: "tensorly_nncp:nncp"}
metrics: hellinger

experiments:
  race:
    size: 30
    rank: 3
    generator: gamma
    alpha: 5
    sampling: [exact, {use: runs, length: 7}]
    fraction: [0.3, 0.6, 1]
