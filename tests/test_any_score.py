"""`fit_flat_score` and `anymass flatten`, on the score of an external classifier."""

import correctionlib
import numpy as np
import pytest
from commands import get_error_message, run_successfully
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import norm

import anymass


def generate_scores(rng, event_count, transform=np.asarray):
    """Return a score whose mean and width depend on the mass, the mass, and the true flat score."""
    mass, z = 100 + rng.exponential(80, event_count), rng.normal(size=event_count)
    return transform(np.log(mass / 150) * 2 + z * (mass / 150) ** 0.3), mass, norm.cdf(z)


@pytest.mark.parametrize("transform", [np.asarray, expit, lambda x: 1e6 * np.exp(x)])
def test_flat_score_matches_the_true_cdf_in_python_and_correctionlib(rng, tmp_path, transform):
    fitted = anymass.fit_flat_score(*generate_scores(rng, 60_000, transform)[:2])
    assert [result.verdict for result in fitted.closure] == ["passed", "passed"]
    scores, mass, expected = generate_scores(rng, 20_000, transform)
    flat_score, threshold = fitted.flat_score(scores, mass), fitted.threshold(mass, 0.01)
    assert np.abs(flat_score - expected).mean() < 0.005
    assert_array_equal(fitted.select(scores, mass, 0.01), scores > threshold)

    fitted.export(tmp_path / "flat.json")
    corrections = correctionlib.CorrectionSet.from_file(str(tmp_path / "flat.json"))
    assert_allclose(corrections["flat_score"].evaluate(scores, mass), flat_score, atol=1e-8)
    assert_allclose(corrections["threshold"].evaluate("0.01", mass), threshold, atol=1e-8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mass": np.ones(199)}, "score has 200, mass has 199"),
        ({"score": np.r_[np.inf, np.zeros(199)]}, "score has 1 infinite"),
        ({"sample_weight": np.r_[np.nan, np.ones(199)]}, "sample_weight has 1 NaN"),
        ({"sample_weight": np.r_[np.zeros(150), np.ones(50)]}, "needs 100 .* There are 50"),
        ({"sample_weight": -np.ones(200)}, "total weight -200"),
    ],
)
def test_invalid_arguments_are_named(rng, arguments, message):
    scores, mass, _ = generate_scores(rng, 200)
    with pytest.raises(anymass.InputError, match=message):
        anymass.fit_flat_score(**{"score": scores, "mass": mass} | arguments)


def test_flatten_command_matches_fit_flat_score(rng, tmp_path):
    scores, mass, _ = generate_scores(rng, 20_000)
    weight = rng.uniform(0.5, 1.5, len(mass))
    np.savetxt(tmp_path / "b.txt", np.c_[-scores, mass, weight], header="qcd m w")
    options = "--mass", "m", "--weight", "w", "--preselection", "m > 110", "-o", "out"
    assert (
        run_successfully(tmp_path, "flatten", "b.txt", "--score=-qcd", *options).count("passed")
        == 2
    )
    fitted = anymass.fit_flat_score(*(values[mass > 110] for values in (scores, mass, weight)))
    corrections = correctionlib.CorrectionSet.from_file(str(tmp_path / "out/flat.json"))
    assert_allclose(
        corrections["flat_score"].evaluate(scores, mass), fitted.flat_score(scores, mass), atol=1e-8
    )
    assert "did you mean 'qcd'" in get_error_message(
        tmp_path, "flatten", "b.txt", "--score", "QCD", *options
    )
