"""A production: samples split into seeded parts, which any host can generate in any order."""

import json
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import uproot
from filelock import FileLock
from joblib import Parallel, delayed

from anymass._version import __version__
from anymass.atomic_write import stage_output
from anymass.errors import InputError
from anymass.progress import Progress, ignore_progress
from anymass.threads import get_thread_count
from anymass.vlq.benchmark import COLLIDER_ENERGY
from anymass.vlq.record import METADATA_KEY, PART_BITS, BackgroundForm, GeneratedSample, PartRecord
from anymass.vlq.simulation import madevent, matrix, model
from anymass.vlq.simulation.detector import run_shower_and_detector
from anymass.vlq.simulation.lhe import write_lhe
from anymass.vlq.simulation.processes import HardProcess, SingleTProcess, ZWjjProcess
from anymass.vlq.simulation.proton import PartonDensities
from anymass.vlq.simulation.sampler import ImportanceSampler, SamplerTuning
from anymass.vlq.simulation.tools import SimulationTools

MAX_PARTS = 2**PART_BITS
# The number of events in the last round of the sampler's adaptation.
_SIGNAL_ROUND_SIZE, _BACKGROUND_ROUND_SIZE = 15_000, 200_000
_NORMALISATION_EVENT_COUNT = 100_000
_MAX_TOOL_SEED = 900_000_000
# Each sample has independent random streams for its adaptation, each part and its normalisation.
_ADAPTATION_STREAM, _FIRST_PART_STREAM, _NORMALISATION_STREAM = 0, 1, 1 + MAX_PARTS
_RECORDED_CARDS = ("singlet.py", "shower.cmnd", "detector.tcl")


@dataclass(frozen=True)
class ProductionPart:
    """One output file of a sample."""

    sample: GeneratedSample
    index: int


def list_background_samples(form: BackgroundForm) -> list[GeneratedSample]:
    """Return the samples that make up the background in the given `form`."""
    mass_slices: dict[BackgroundForm, Sequence[tuple[int, int] | None]] = {
        "sampler": [None],
        "inclusive": [(800, int(COLLIDER_ENERGY))],
        "sliced": [(min_mass, min_mass + 200) for min_mass in range(800, 6600, 200)],
    }
    return [GeneratedSample(form=form, mass_slice=mass_slice) for mass_slice in mass_slices[form]]


@dataclass(frozen=True)
class Production:
    """Generates Delphes files in `directory`. `seed` and `part_size` determine their events."""

    tools: SimulationTools
    directory: Path
    seed: int
    part_size: int

    def plan_parts(self, event_counts: dict[GeneratedSample, int]) -> list[ProductionPart]:
        """Return enough parts for `event_counts`, ordered so that all samples progress together."""
        part_counts = {
            sample: -(-event_count // self.part_size)
            for sample, event_count in event_counts.items()
        }
        if (part_count := max(part_counts.values(), default=0)) > MAX_PARTS:
            raise InputError(
                f"A sample can have at most {MAX_PARTS:,} parts, but --part-size {self.part_size} "
                f"gives {part_count:,}. Increase --part-size."
            )
        parts = [
            ProductionPart(sample, index)
            for sample, count in part_counts.items()
            for index in range(count)
        ]
        return sorted(parts, key=lambda part: part.index / part_counts[part.sample])

    def get_part_path(self, part: ProductionPart) -> Path:
        return self.directory / f"{part.sample.name}-{part.index:04d}.root"

    def generate_parts(
        self, parts: Sequence[ProductionPart], progress: Progress = ignore_progress
    ) -> int:
        """Generate those of `parts` whose files do not exist yet, and return their number."""
        self._validate_settings()
        pending = [part for part in parts if not self.get_part_path(part).exists()]
        worker_count = max(min(get_thread_count(), len(pending)), 1)
        pool = Parallel(worker_count, return_as="generator_unordered", batch_size=1)
        results: Iterable[None] = pool(delayed(self._generate_part)(part) for part in pending)
        return sum(1 for _ in progress(results, "Parts", len(pending)))

    def _validate_settings(self) -> None:
        """Reject a directory that was started with another seed, part size or program version."""
        settings = {"seed": self.seed, "part size": self.part_size, **self._read_versions()}
        path = self._ensure_setup_path("settings.json", lambda path: _write_json(path, settings))
        for name, stored_value in json.loads(path.read_bytes()).items():
            if settings.get(name) != stored_value:
                raise InputError(
                    f"{self.directory} holds a production with {name} {stored_value}, not "
                    f"{settings.get(name)}. Use the same {name}, or another output directory."
                )

    def _read_versions(self) -> dict[str, str]:
        return {"anymass": __version__, **self.tools.read_versions()}

    def _generate_part(self, part: ProductionPart) -> None:
        rng = self._make_rng(part.sample, _FIRST_PART_STREAM + part.index)
        record = PartRecord(
            sample=part.sample,
            seed=self.seed,
            part=part.index,
            tool_seed=_draw_tool_seed(rng),
            versions=self._read_versions(),
            cards={name: model.read_card(name) for name in _RECORDED_CARDS},
        )
        with (
            TemporaryDirectory() as temporary_directory,
            stage_output(self.get_part_path(part)) as temporary_path,
        ):
            lhe_path = Path(temporary_directory, "events.lhe")
            if part.sample.form == "sampler":
                self._write_sampler_events(record, rng, lhe_path)
            else:
                self._write_madevent_events(record, lhe_path)
            delphes_path = run_shower_and_detector(
                self.tools, lhe_path.parent, self.part_size, record.tool_seed
            )
            with uproot.update(delphes_path) as file:
                file[METADATA_KEY] = record.model_dump_json()
            shutil.copyfile(delphes_path, temporary_path)

    def _write_sampler_events(
        self, record: PartRecord, rng: np.random.Generator, lhe_path: Path
    ) -> None:
        """Write one part's events, and add the parameter card and cross section to `record`."""
        sample, true_mass = record.sample, record.sample.true_mass
        process: HardProcess = SingleTProcess(true_mass) if true_mass else ZWjjProcess()
        sampler = self._make_sampler(sample, process)
        round_size = _SIGNAL_ROUND_SIZE if true_mass else _BACKGROUND_ROUND_SIZE
        adaptation_rng = self._make_rng(sample, _ADAPTATION_STREAM)
        tuning_path = self._ensure_setup_path(
            f"proposal-{sample.sample_id}.json",
            lambda path: sampler.adapt_proposal(adaptation_rng, round_size).save(path),
        )
        events = sampler.generate_events(SamplerTuning.load(tuning_path), self.part_size, rng)
        if true_mass:
            normalisation_path = self._ensure_setup_path(
                f"normalisation-{true_mass}.json",
                lambda path: self._write_normalisation(true_mass, path),
            )
            cross_section, sampler_cross_section = json.loads(normalisation_path.read_bytes())
            events.weight[:] *= cross_section / sampler_cross_section
            record.uncut_cross_section = cross_section
        write_lhe(events, process.topologies[0].system, lhe_path)
        param_card_path = self._ensure_library(sample) / "param_card.dat"
        record.cards["param_card.dat"] = param_card_path.read_text(encoding="utf-8")

    def _write_normalisation(self, true_mass: int, path: Path) -> None:
        """Write the signal's uncut σ × BR from MadEvent, followed by the sampler's value.

        The two differ, because the sampler uses another scale and a fixed relative width for T.
        """
        sample = GeneratedSample(true_mass=true_mass)
        rng = self._make_rng(sample, _NORMALISATION_STREAM)
        cross_section = madevent.compute_signal_cross_section(
            self.tools, true_mass, _draw_tool_seed(rng)
        )
        sampler = self._make_sampler(sample, SingleTProcess(true_mass, has_cuts=False))
        tuning = sampler.adapt_proposal(rng, _SIGNAL_ROUND_SIZE, event_cost=0)
        events = sampler.generate_events(tuning, _NORMALISATION_EVENT_COUNT, rng)
        _write_json(path, [cross_section * model.branching_ratio(true_mass), events.weight.mean()])

    def _write_madevent_events(self, record: PartRecord, lhe_path: Path) -> None:
        """Write one part's events, and add MadEvent's cards to `record`."""
        settings = {**madevent.JET_CUTS, **madevent.LEPTON_CUTS, **madevent.HALF_HT_SCALE}
        settings |= {"nevents": self.part_size, "iseed": record.tool_seed}
        process = model.BACKGROUND_PROCESS + ", z > l+ l-, w+ > l+ vl"
        [run] = madevent.generate_events(
            self.tools, process, [settings], mass_slice=record.sample.mass_slice
        )
        lhe_path.write_text(run.lhe_text, encoding="utf-8")
        record.cards["madevent"] = re.findall(r"(?s)<header>.*</header>", run.lhe_text)[0]

    def _make_sampler(self, sample: GeneratedSample, process: HardProcess) -> ImportanceSampler:
        library = matrix.MatrixElementLibrary(
            self._ensure_library(sample), sample.true_mass or matrix.DEFAULT_T_MASS
        )
        parton_densities = PartonDensities(self.tools.pythia_data_directory)
        return ImportanceSampler(process, library, parton_densities)

    def _ensure_library(self, sample: GeneratedSample) -> Path:
        """Return the directory of the sample's matrix elements, building them if needed."""
        name, process = (
            ("signal", model.SIGNAL_PROCESS + model.SIGNAL_DECAYS)
            if sample.true_mass
            else ("background", model.BACKGROUND_PROCESS + model.BACKGROUND_DECAYS)
        )
        return self._ensure_setup_path(
            name, lambda path: matrix.build_library(self.tools, process, path)
        )

    def _ensure_setup_path(self, name: str, write: Callable[[Path], None]) -> Path:
        """Return the path of setup/`name`, which parts share, calling `write` if it is missing.

        The first job that needs it writes it under a file lock, while the others wait.
        """
        path = self.directory / "setup" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{name}.lock")):
            if not path.exists():
                with stage_output(path) as temporary_path:
                    write(temporary_path)
        return path

    def _make_rng(self, sample: GeneratedSample, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, sample.sample_id, stream])


def _draw_tool_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(1, _MAX_TOOL_SEED))


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value), encoding="utf-8")
