# `snakemake --cores N` runs config.yaml, and `--configfile mine.yaml` runs that study instead.
# There is no `configfile:` line, as Snakemake would merge its experiments into the user's.
from ztpdist.study.pipeline import Plan

plan = Plan(workflow, config)


report: "workflow/report/study.rst"


onstart:
    plan.refuse_early()


include: "workflow/rules/generate.smk"
include: "workflow/rules/fit.smk"
include: "workflow/rules/gather.smk"
include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        rules.generate.output,
        rules.fit.output,
        rules.gather.output,
        rules.report.output,
        rules.check.output,
