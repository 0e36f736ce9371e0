import lmfit
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cortmag import InputError
from cortmag.retinotopy import fit, measure, read_table
from cortmag.retinotopy.surfaces.synthetic import synthetic_hemisphere


def ends(result, names=("A", "e2", "d0")):
    return (
        result.to_dataframe().set_index("parameter").loc[list(names), ["ci_low", "ci_high"]].values
    )


def test_profiles_agree_with_lmfit(observer_bw):
    d, e = observer_bw.values.T
    minimizer = lmfit.Minimizer(
        lambda p: p["e2"] * np.expm1((d + p["d0"]) / p["A"]) - e,
        lmfit.create_params(A=17, e2=3, d0=25),
    )
    theirs = lmfit.conf_interval(
        minimizer, minimizer.minimize(), p_names=["A", "e2"], sigmas=[0.95]
    )
    expected = [[theirs[name][0][1], theirs[name][-1][1]] for name in ("A", "e2")]
    np.testing.assert_allclose(ends(fit(observer_bw), ("A", "e2")), expected, rtol=3e-3)


def test_refitting_at_the_end_of_an_interval_reaches_the_threshold(observer_bw):
    free = fit(observer_bw, "linear-quadratic", fixed={"d0": 23})
    threshold = free.dataset.sse.item() * (1 + stats.f.ppf(0.95, 1, 36) / 36)
    for end in ends(free, ["K"])[0]:
        pinned = fit(
            observer_bw, "linear-quadratic", fixed={"d0": 23, "K": end}, intervals="covariance"
        )
        assert pinned.dataset.sse.item() == pytest.approx(threshold, rel=2e-3)


def test_the_ratios_interval_follows_that_of_e2(observer_bw):
    e2, ratio = ends(fit(observer_bw), ("e2", "magnification_ratio"))
    np.testing.assert_allclose(ratio, 1 + 22.41 / e2[::-1], rtol=3e-3)


@pytest.mark.parametrize("intervals", ["profile", "covariance", "bootstrap"])
def test_a_flat_parameter_gets_an_open_interval_and_a_flag(intervals):
    d = np.arange(12.0)
    straight = pd.DataFrame({"distance": d, "ecc": 1 + d / 2 + 0.05 * (-1) ** d})
    result = fit(straight, intervals=intervals, resamples=100)
    low, high = ends(result, ["e2"])[0]
    assert 0 < low < high == np.inf
    assert "unidentified" in result.radial_map().flags
    assert result.radial_map().uncertainty.intervals[1][1] is None


def test_the_three_methods_agree_on_easy_data(rings):
    table = rings(noise=0.03, count=60)
    profile, covariance, bootstrap = (
        ends(fit(table, intervals=method, resamples=300))
        for method in ("profile", "covariance", "bootstrap")
    )
    np.testing.assert_allclose(np.diff(covariance), np.diff(profile), rtol=0.01)
    np.testing.assert_allclose(np.diff(bootstrap), np.diff(profile), rtol=0.3)


def test_the_band_on_a_line_matches_linear_regression():
    e = np.arange(1.0, 9)
    table = pd.DataFrame({"ecc": e, "M": 10 / (e + 1) + 0.1 * (-1) ** e})
    found = fit(table, fixed={"e2": 1}).dataset.squeeze()
    error = np.sqrt(found.sse / 7 / np.sum((e + 1) ** -2)) / (found.curve_x + 1)
    np.testing.assert_allclose(found.curve_high - found.curve, stats.t.ppf(0.975, 7) * error, 1e-5)


def test_the_bootstrap_repeats_with_its_seed_and_gives_draws(rings):
    first, again, other = (
        fit(rings(), intervals="bootstrap", resamples=100, seed=s) for s in (0, 0, 1)
    )
    assert first.radial_map() == again.radial_map() != other.radial_map()
    samples = first.dataset.samples.sel(parameter="A").values
    assert all(draw.parameters["A"] in samples for draw in first.radial_map().draws(5))


def test_pooled_people_are_resampled_as_people(rings):
    tables = [
        rings(noise=0.02, seed=i, a=a).assign(subject=i)
        for i, a in enumerate(np.linspace(16, 18, 8))
    ]
    people, rows = (
        fit(pd.concat(tables), resamples=200),
        fit(pd.concat(tables), intervals="profile"),
    )
    assert people.dataset.attrs["resampled"] == "people"
    assert "narrow-intervals" in rows.radial_map().flags

    def width(result):
        return (result.dataset.curve_high - result.dataset.curve_low).mean().item()

    assert width(people) > 2 * width(rows)


def test_cumulative_area_is_resampled_by_patches(examples):
    table = read_table(examples / "synthetic-vertices.csv")
    patches, profile = fit(table, resamples=200), fit(table, intervals="profile")
    (low, high), narrow = ends(patches, ["A"])[0], ends(profile, ["A"])[0]
    assert low < 17.3 < high
    assert high - low > np.ptp(narrow)
    assert "narrow-intervals" in profile.radial_map().flags
    assert "narrow-intervals" not in patches.radial_map().flags
    with pytest.raises(InputError, match="x_mm"):
        fit(table.drop_vars("x_mm"), intervals="bootstrap")


def test_patch_intervals_grow_with_the_noise_in_the_map(tmp_path):
    widths = []
    for noise_mm in (0.25, 1):
        files = synthetic_hemisphere(noise_mm=noise_mm).write_freesurfer(tmp_path, "lh")
        table = measure(**files, min_r2=0.1, ecc_range=(0, 8), per_vertex=True)
        widths.append(np.ptp(ends(fit(table, resamples=100), ["A"])))
    assert widths[1] > 2 * widths[0]
