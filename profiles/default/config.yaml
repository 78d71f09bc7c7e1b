# Lets a plain `snakemake --cores N` resume after a kill. ztpdist locks the output folder itself,
# with a lock that ends with its process.
rerun-incomplete: true
nolock: true
# A study's content is in the names of its marker files, so times are all that need comparing.
rerun-triggers: mtime
# So that `--report` needs no `--cores`.
cores: all
