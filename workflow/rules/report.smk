rule report:
    """Draw the figures, test the paper's claims and write the page."""
    input:
        rules.gather.output,
    output:
        report(plan.output.report, caption="../report/page.rst", category="Report"),
        report(plan.figures("png"), caption="../report/figure.rst", category="Figures"),
        plan.figures("pdf"),
    log:
        plan.log("report"),
    localrule: True
    conda:
        "../envs/steps.yaml"
    params:
        command=plan.command,
    shell:
        "{params.command:q} {threads} report"


rule check:
    """End non-zero if any cell failed, now that the others are reported."""
    input:
        rules.report.output,
    output:
        plan.marker("check"),
    log:
        plan.log("check"),
    localrule: True
    conda:
        "../envs/steps.yaml"
    params:
        command=plan.command,
    shell:
        "{params.command:q} {threads} check"
