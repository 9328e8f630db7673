"""Export each kind of model, and compare the files with it on every event of four real samples.

    python benchmarks/exports.py DATA

It prints the maximum absolute difference of each score, in ONNX Runtime and in correctionlib.
"""

import numpy as np
from checks import Checks, get_data_directory
from samples import DATA_SAMPLE_NAMES

import anymass
from anymass.events.inputs import Inputs
from anymass.training.ensemble import LEARNER_KINDS
from anymass.workflows.samples import SampleLoader

TOLERANCES = {"ONNX score": 1e-5, "ONNX flat_score": 1e-4, "correctionlib flat_score": 1e-4}


def compute_max_differences(model, inputs, event_id):
    """Return the maximum absolute difference from `model` for each key of TOLERANCES."""
    import correctionlib
    import onnxruntime

    expected = model.score_inputs(inputs, event_id)
    has_mass = ~np.isnan(expected.score)
    session = onnxruntime.InferenceSession(anymass.export(model, to="onnx").content)
    feed = {"inputs": inputs.to_matrix().T.copy(), "event_id": event_id}
    onnx_score, onnx_flat_score = session.run(["score", "flat_score"], feed)
    np.testing.assert_array_equal(np.isnan(onnx_score), ~has_mass)

    text = anymass.export(model, to="correctionlib").content.decode()
    correction = correctionlib.CorrectionSet.from_string(text)["flat_score"]
    flat_score = correction.evaluate(expected.score[has_mass], inputs.mass[has_mass].astype(float))
    differences = {
        "ONNX score": (onnx_score - expected.score)[has_mass],
        "ONNX flat_score": (onnx_flat_score - expected.flat_score)[has_mass],
        "correctionlib flat_score": flat_score - expected.flat_score[has_mass],
    }
    return {output: np.abs(values).max() for output, values in differences.items()}


def main():
    data_directory = get_data_directory(__doc__)
    with Checks() as checks:
        for name in DATA_SAMPLE_NAMES:
            analysis = anymass.init(data_directory / name / "*").analysis
            samples = SampleLoader(analysis).load_simulated()
            inputs = Inputs.from_parts([sample.inputs for sample in samples])
            event_id = np.concatenate([sample.event_id for sample in samples])
            for kind in LEARNER_KINDS:
                model = anymass.run(analysis.model_copy(update={"model": kind})).model
                for output, difference in compute_max_differences(model, inputs, event_id).items():
                    print(f"{name:12}{kind:5}{output:26}{difference:.1e}", flush=True)
                    checks.require_condition(
                        difference < TOLERANCES[output], f"{name}, {kind}, {output}"
                    )


if __name__ == "__main__":
    main()
