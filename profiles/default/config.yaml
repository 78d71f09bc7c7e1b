# Lets a plain `snakemake --cores N` resume after a kill. ztpdist locks the output folder itself,
# with a lock that ends with its process.
rerun-incomplete: true
nolock: true
# The marker files get new names unless the results are current, so no other trigger is needed.
rerun-triggers: mtime
# So that `--report` needs no `--cores`.
cores: all
