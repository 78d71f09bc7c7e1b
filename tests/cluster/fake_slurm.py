"""sbatch, squeue and scancel at a site with several clusters and a hidden partition.

They answer as their manuals say. `site.json`, beside the commands, holds the jobs, and for each
command a list of faults to meet first.
"""

import json
import sys
import time
from pathlib import Path

FILE, command, *arguments = Path(sys.argv[1]), *sys.argv[2:]
site = json.loads(FILE.read_text())
options = dict(word.partition("=")[::2] for word in arguments)
fault = site[command].pop(0) if site[command] else None
here = [job for job in site["jobs"] if job["cluster"] == options.get("--clusters", "")]

if fault not in (None, "hang"):
    pass
elif command == "sbatch" and "--test-only" not in options:
    site["submitted"] += 1
    job = {"id": str(site["submitted"]), "cluster": site["cluster"], "state": "PENDING"}
    site["jobs"].append(job | {"name": options["--job-name"], "used": "0:00", "left": "1:00:00"})
    print("Charged to your default project.", f"{job['id']};{job['cluster']}".strip(";"), sep="\n")
elif command == "squeue":
    if "--clusters" in options:
        print("CLUSTER:", options["--clusters"])
    fields = {"%i": "id", "%T": "state", "%M": "used", "%L": "left", "%r": "reason"}
    for job in here if "--all" in options or not site["hidden"] else []:
        if job["name"] == options["--name"]:
            print(
                *(job.get(fields[f], "Priority") for f in options["--format"].split("|")), sep="|"
            )
elif command == "scancel":
    for job in here:
        if job["id"] in options or job["name"] == options.get("--name"):
            site["jobs"].remove(job)

FILE.write_text(json.dumps(site))
if fault == "hang":
    time.sleep(60)
sys.exit(fault)
