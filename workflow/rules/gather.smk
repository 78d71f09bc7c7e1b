rule gather:
    """Write one xarray dataset and one tidy table for each experiment."""
    input:
        rules.fit.output,
    output:
        [plan.output.dataset(name) / ".zmetadata" for name in plan.experiments],
        report(
            [plan.output.table(name) for name in plan.experiments],
            caption="../report/table.rst",
            category="Results",
        ),
    log:
        plan.log("gather"),
    localrule: True
    conda:
        "../envs/steps.yaml"
    params:
        command=plan.command,
    shell:
        "{params.command:q} {threads} gather"
