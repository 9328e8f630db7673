"""Writes the standalone Fortran code of a process, and describes its matrix elements in JSON.

This script runs in MadGraph's Python 3.11, where anymass is not installed.
"""

import json
import sys

madgraph_directory, model, process = sys.argv[1:]
sys.path.insert(0, madgraph_directory)

from madgraph.interface.master_interface import MasterCmd  # noqa: E402

shell = MasterCmd()
shell.no_notification()
for line in f"import model ./{model}", f"generate {process}", "output standalone me --prefix=int":
    shell.exec_cmd(line, precmd=True)

descriptions = []
for element in shell._curr_matrix_elements.get_matrix_elements():
    first_process = element["processes"][0]
    legs = first_process.get_legs_with_decays()
    colours = {
        leg["number"]: first_process["model"].get_particle(leg["id"]).get_color()
        * (1 if leg["state"] else -1)
        for leg in legs
    }
    flows = element["color_basis"].color_flow_decomposition(colours, 2)
    descriptions.append(
        {
            "name": "P" + first_process.shell_string(),
            "mirrored": element["has_mirror_process"],
            "flavours": [
                [leg["id"] for leg in variant.get_legs_with_decays()]
                for variant in element["processes"]
            ],
            "colour_flows": [[flow[leg["number"]] for leg in legs] for flow in flows],
        }
    )
with open("elements.json", "w") as output:
    json.dump(descriptions, output)
