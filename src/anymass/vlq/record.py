"""The metadata that each simulated Delphes file stores beside its events.

The field names of these models are the keys of the stored JSON, so they are part of the format.
"""

from typing import Literal

from pydantic import BaseModel, ConfigDict

METADATA_KEY = "anymass"
"""The name of the JSON string in a Delphes file, and in the metadata of a Parquet table."""

# The widths of the bit fields of an event id, from the most significant. They sum to 63.
SEED_BITS, SAMPLE_BITS, PART_BITS, EVENT_BITS = 16, 15, 15, 17

_SLICE_ID_OFFSET = 20_000
"""Keeps the ids of MadEvent's background samples above those of signals, which are masses."""

BackgroundForm = Literal["sampler", "sliced", "inclusive"]


class GeneratedSample(BaseModel):
    """One event distribution: a signal mass, a mass slice of the background, or all of it."""

    model_config = ConfigDict(frozen=True)

    true_mass: int | None = None
    """The mass of T in GeV, or None for background."""
    form: BackgroundForm = "sampler"
    mass_slice: tuple[int, int] | None = None
    """The range of m_ZWj in GeV, for the forms that MadEvent generates."""

    @property
    def name(self) -> str:
        """The sample's key in the provenance, and the prefix of the paths of its files."""
        if self.true_mass:
            return f"signal/m{self.true_mass}"
        if self.form == "sliced" and self.mass_slice:
            min_mass, _ = self.mass_slice
            return f"background/sliced{min_mass}"
        return f"background/{self.form}"

    @property
    def sample_id(self) -> int:
        """An integer that is unique to the sample and fits in `SAMPLE_BITS` bits."""
        if self.true_mass:
            return self.true_mass
        if self.mass_slice:
            min_mass, _ = self.mass_slice
            return _SLICE_ID_OFFSET + min_mass + (self.form == "sliced")
        return 0


class PartRecord(BaseModel):
    """Describes one file of a sample. Its mean event weight estimates the cross section in pb."""

    sample: GeneratedSample
    seed: int
    """The seed of the production."""
    part: int
    """The index of the part within its sample."""
    tool_seed: int
    """The seed that was passed to MadEvent, Pythia and Delphes."""
    versions: dict[str, str]
    cards: dict[str, str]
    """The text of each configuration file, by name."""
    uncut_cross_section: float | None = None
    """For signal, σ(pp → T b̄ j) times the branching ratios, in fb at V_Tb = 0.1."""

    @property
    def first_event_id(self) -> int:
        """The id of the part's first event. Ids are unique across seeds, samples and parts."""
        prefix = self.seed << SAMPLE_BITS | self.sample.sample_id
        return (prefix << PART_BITS | self.part) << EVENT_BITS
