# A study on SLURM. Run it on a login node, with the output on a file system that the compute nodes
# share: ztpdist run workflow/studies/slurm.yaml. docs/clusters.md explains every key.
output: results-slurm
replicates: 50

experiments:
  large:
    size: [200, 400]
    beta: [0.1, 1]
    alpha: 2.5
    fraction: [0.01, 0.05, 0.2]

cluster:
  kind: slurm
  queue: normal # Change this to a partition of your site.
  jobs: 8
  cores: 16
  memory: 32G
  walltime: "02:00:00"
  wait_minutes: 720
