"""Search for the Higgs boson in CMS open data, from Python and from the command line.

    python benchmarks/cms_h4l.py DATA

DATA/cms_h4l holds the H → ZZ → 2e2μ candidates of 2012, with simulated Higgs and ZZ events. The
data come from two trigger streams that overlap, so their 142 rows are 90 events. Both interfaces
must give the same results. The search is repeated with `background: simulation`.
The outputs are written to build/cms_h4l.
"""

import json
import subprocess
import sys
from pathlib import Path

from checks import Checks, get_data_directory
from threadpoolctl import threadpool_limits

import anymass

OUTPUT_DIRECTORY = Path("build/cms_h4l")
CONFIG_TEMPLATE = """\
mass: Higgs_mass
features: [Z1_mass, Z2_mass, Z1_pt, Z2_pt, Higgs_pt, theta_star, theta1, theta2, Phi, Phi1]
weight: Weight
samples:
  Higgs: {{kind: signal, files: "{directory}/SMHiggs*.root", true_mass: 125}}
  ZZ: {{kind: background, files: "{directory}/ZZ*.root"}}
  data: {{kind: data, files: "{directory}/Run2012*.root"}}
"""


def search_from_python(directory, output_directory):
    masses_and_momenta = ["Z1_mass", "Z2_mass", "Z1_pt", "Z2_pt", "Higgs_pt"]
    decay_angles = ["theta_star", "theta1", "theta2", "Phi", "Phi1"]
    analysis = anymass.Analysis(
        mass="Higgs_mass",
        features=masses_and_momenta + decay_angles,
        weight="Weight",
        samples={
            "Higgs": anymass.Sample(
                kind="signal", files=directory / "SMHiggs*.root", true_mass=125
            ),
            "ZZ": anymass.Sample(kind="background", files=directory / "ZZ*.root"),
            "data": anymass.Sample(kind="data", files=directory / "Run2012*.root"),
        },
    )
    run_result = anymass.run(analysis)
    search_result = anymass.search(analysis, model=run_result.model, unblind=True)
    run_result.save(output_directory)
    search_result.save(output_directory)
    fixed = analysis.model_copy(
        update={"search": analysis.search.model_copy(update={"background": "simulation"})}
    )
    return search_result, anymass.search(fixed, model=run_result.model, unblind=True)


def search_from_command_line(directory, output_directory):
    config_path = OUTPUT_DIRECTORY / "analysis.yaml"
    config_path.write_text(CONFIG_TEMPLATE.format(directory=directory), encoding="utf-8")
    for arguments in ["run"], ["search", "--unblind"]:
        command = [sys.executable, "-m", "anymass", *arguments, config_path, "-o", output_directory]
        subprocess.run(command, check=True)


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def main():
    # The commands use one BLAS thread. More threads would change the last digits of some sums.
    threadpool_limits(1, "blas")
    directory = get_data_directory(__doc__) / "cms_h4l"
    python_output, command_output = OUTPUT_DIRECTORY / "python", OUTPUT_DIRECTORY / "command"
    result, fixed_result = search_from_python(directory, python_output)
    search_from_command_line(directory, command_output)

    default, fixed = (r.points[0].discovery for r in (result, fixed_result))
    low, high = result.scan.edges[[result.scan.excess.first, result.scan.excess.end]]
    print(f"\nDuplicate data rows dropped: {result.duplicate_data_events}")
    for name, discovery in ("auto", default), ("simulation", fixed):
        print(f"{name}: {discovery.observed:.2f}σ observed, {discovery.expected:.2f}σ expected")
    print(f"The scan's best window is {low:.1f} to {high:.1f} GeV")
    with Checks() as checks:
        for name in "results.json", "search.json":
            are_equal = read_json(python_output / name) == read_json(command_output / name)
            checks.require_condition(are_equal, f"both interfaces give the same {name}")
        checks.require_condition(result.duplicate_data_events == 142 - 90, "52 rows are dropped")
        checks.require_condition(default.observed >= 3, "3σ is observed by default")
        checks.require_condition(low < 125 < high < low + 15, "the scan finds a narrow window")
        checks.require_condition(abs(fixed.observed - 3.8) < 0.3, "3.8 ± 0.3σ is observed")
        checks.require_condition(abs(fixed.expected - 2.2) < 0.2, "2.2 ± 0.2σ is expected")


if __name__ == "__main__":
    main()
