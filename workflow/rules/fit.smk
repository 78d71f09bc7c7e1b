rule fit:
    """Fit every cell that has no result yet, on Dask. It brings its own cluster."""
    input:
        rules.generate.output,
    output:
        plan.marker("fit"),
    log:
        plan.log("fit"),
    threads: workflow.cores
    localrule: True
    conda:
        "../envs/steps.yaml"
    params:
        command=plan.command,
    shell:
        "{params.command:q} {threads} fit"
