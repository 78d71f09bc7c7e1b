rule generate:
    """Draw M and X into Zarr, once for each setting."""
    output:
        plan.marker("generate"),
    log:
        plan.log("generate"),
    threads: workflow.cores
    localrule: True
    conda:
        "../envs/steps.yaml"
    params:
        command=plan.command,
    shell:
        "{params.command:q} {threads} generate"
