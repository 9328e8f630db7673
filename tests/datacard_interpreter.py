"""An interpreter of the subset of CMS Combine's datacard syntax that anymass writes.

It shares no code with the exporter, and uses Combine's interpolation of the nuisance parameters.
"""

import numpy as np
import uproot


def compute_smooth_sign(x):
    """Return the polynomial that joins −1 at `x` = −1 to +1 at `x` = +1."""
    x = np.clip(x, -1, 1)
    return x * (15 - 10 * x**2 + 3 * x**4) / 8


def compute_asymmetric_factor(down, up, theta):
    """Return the log-normal factor that is `down` at `theta` = −1, and `up` at +1."""
    odd, even = np.log(up / down) / 2, np.log(up * down) / 2
    return np.exp(theta * (odd + even * compute_smooth_sign(2 * theta)))


class Datacard:
    """The model of `directory`/datacard.txt. An unknown or inconsistent line fails an assertion."""

    def __init__(self, directory):
        lines = (directory / "datacard.txt").read_text(encoding="utf-8").splitlines()
        rows = [line.split() for line in lines if line[0] not in "#-"]
        sizes = {key: int(count) for key, count in rows[:3]}
        self.histograms, self.shape_patterns, rows = {}, None, rows[3:]
        if rows[0][0] == "shapes":
            _, *targets, file_name, nominal_pattern, varied_pattern = rows.pop(0)
            assert targets == ["*", "*"]
            self.shape_patterns = nominal_pattern, varied_pattern
            with uproot.open(directory / file_name) as file:
                for path, histogram in file.items(filter_classname="TH1D", cycle=False):
                    self.histograms[path] = histogram.values(), histogram.variances()

        keywords = [row[0] for row in rows[:6]]
        assert keywords == ["bin", "observation", "bin", "process", "process", "rate"]
        self.channels, observations, channels, processes, ids, rates = (row[1:] for row in rows[:6])
        self.observations = dict(zip(self.channels, map(float, observations), strict=True))
        self.columns = list(zip(channels, processes, strict=True))
        self.rates = dict(zip(self.columns, map(float, rates), strict=True))
        self.signals = {name for name, id_ in zip(processes, ids, strict=True) if int(id_) <= 0}
        self.nuisances, self.rate_parameters, self.constraints = {}, [], {}
        self.has_auto_statistics = False
        for row in rows[6:]:
            self._parse_parameter_row(row)
        assert sizes == {
            "imax": len(set(self.channels)),
            "jmax": len(set(processes)) - 1,
            "kmax": len(self.nuisances) + len(self.constraints),
        }

    def _parse_parameter_row(self, row):
        match row:
            case [name, "lnN" | "shape" as nuisance_type, *entries]:
                assert name not in self.nuisances
                pairs = zip(self.columns, entries, strict=True)
                self.nuisances[name] = nuisance_type, {c: e for c, e in pairs if e != "-"}
            case [name, "rateParam", channel, process, "1", "[0,20]"]:
                assert (channel, process) in self.rates
                self.rate_parameters.append((name, channel, process))
            case [name, "param", "1", error]:
                self.constraints[name] = float(error)
            case ["*", "autoMCStats", "0"]:
                self.has_auto_statistics = True
            case _:
                raise AssertionError(f"Combine has no such line: {row}")

    def get_histogram(self, channel, process, systematic=None):
        """Return the values and the variances of a template."""
        path = self.shape_patterns[systematic is not None].replace("$CHANNEL", channel)
        path = path.replace("$PROCESS", process).replace("$SYSTEMATIC", systematic or "")
        return self.histograms[path]

    def get_counts(self):
        """Return the observed count of each bin, channel by channel."""
        if not self.shape_patterns:
            return np.array(list(self.observations.values()))
        counts = [self.get_histogram(channel, "data_obs")[0] for channel in self.channels]
        np.testing.assert_allclose([*map(sum, counts)], [*self.observations.values()])
        return np.concatenate(counts)

    def compute_means(self, values):
        """Return the expected count of each bin. `values` has every unconstrained parameter too."""
        means = dict.fromkeys(self.channels, 0)
        factors = {column: values["r"] if column[1] in self.signals else 1 for column in self.rates}
        for name, channel, process in self.rate_parameters:
            factors[channel, process] *= 1 if name in self.constraints else values[name]
        for column in self.columns:
            means[column[0]] += factors[column] * self._compute_yields(column, values)
        return np.concatenate(list(means.values()))

    def _compute_yields(self, column, values):
        total, nominal = self.rates[column], np.ones(1)
        if self.shape_patterns:
            nominal = self.get_histogram(*column)[0] / total
            np.testing.assert_allclose(nominal.sum(), 1)
        shape = nominal.copy()
        for name, (nuisance_type, entries) in self.nuisances.items():
            if column not in entries:
                continue
            theta = values[name]
            if nuisance_type == "lnN":
                down_factor, up_factor = map(float, entries[column].split("/"))
            else:
                assert entries[column] == "1"
                down, up = (self.get_histogram(*column, name + side)[0] for side in ("Down", "Up"))
                down_factor, up_factor = np.sum([down, up], axis=1) / self.rates[column]
                down, up = down / down.sum() - nominal, up / up.sum() - nominal
                shape += theta / 2 * (up - down + (up + down) * compute_smooth_sign(theta))
            total *= compute_asymmetric_factor(down_factor, up_factor, theta)
        return total * shape.clip(0)

    def compute_background_errors(self):
        """Return the independent, absolute error of the nominal background in each bin."""
        variances = dict.fromkeys(self.channels, np.zeros(1))
        if self.has_auto_statistics:
            for channel, process in self.columns:
                variances[channel] = variances[channel] + self.get_histogram(channel, process)[1]
        for constraint, error in self.constraints.items():
            columns = [
                tuple(column) for name, *column in self.rate_parameters if name == constraint
            ]
            (channel,) = {channel for channel, _ in columns}
            variances[channel] = (
                variances[channel] + (error * sum(map(self.rates.get, columns))) ** 2
            )
        return np.sqrt(np.concatenate(list(variances.values())))
