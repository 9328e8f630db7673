"""Reading the leptons, jets and missing momentum of each event from a Delphes file."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np
import vector

from anymass.arrays import Floats
from anymass.errors import InputError, format_name_suggestion
from anymass.io.reader import iterate_batch_ranges
from anymass.vlq import pdg
from anymass.vlq.tagging import compute_tag_probability

_EVENTS_PER_BATCH = 50_000
# The indices of the N-subjettiness values τ₁ and τ₂ in Delphes's leaf Tau[5].
_TAU_1, _TAU_2 = 0, 1


@dataclass(frozen=True)
class DetectorObjects:
    """A batch of events. Each has lists of leptons and jets, a missing momentum and a weight."""

    leptons: ak.Array
    """Four-vectors with the fields `charge` and `flavour` (`pdg.ELECTRON` or `pdg.MUON`)."""
    jets: ak.Array
    """R = 0.4 jets, with the field `tag`, which is the probability of a b tag."""
    fat_jets: ak.Array
    """R = 0.8 jets, with the fields `tag`, `track_count` and `tau21`."""
    missing_momentum: ak.Array
    weight: Floats


def make_four_vectors(**fields: Any) -> ak.Array:
    """Zip `pt`, `eta`, `phi`, `mass` and any further fields into an array of four-vectors."""
    return ak.zip(fields, with_name="Momentum4D", behavior=vector.backends.awkward.behavior)


def read_objects(
    tree: Any, file_name: str, *, fat_jet_collection: str, use_btag_bit: bool
) -> Iterator[DetectorObjects]:
    """Yield the events of a Delphes `tree` in batches. `file_name` is used in error messages.

    With `use_btag_bit`, a jet's `tag` is the lowest bit of its BTag leaf. Otherwise it is the
    tagging probability for its Flavor leaf.
    """
    available = tree.keys(recursive=False)
    required = ["Event", "Electron", "Muon", "Jet", fat_jet_collection, "MissingET"]
    if missing := [collection for collection in required if collection not in available]:
        message = f"{file_name} has no collection {' and no '.join(map(repr, missing))}."
        if fat_jet_collection in missing:
            jet_names = [key for key in available if "Jet" in key and not key.endswith("_size")]
            suggestion = format_name_suggestion("Jet08", jet_names)
            message += f" Name its R = 0.8 jets with --fat-jets; {suggestion}"
        raise InputError(message)
    for start, stop in iterate_batch_ranges(tree.num_entries, _EVENTS_PER_BATCH):
        yield _DelphesBatch(tree, start, stop, use_btag_bit).read_objects(fat_jet_collection)


@dataclass(frozen=True)
class _DelphesBatch:
    """The entries from `start` to `stop` of a Delphes tree."""

    tree: Any
    start: int
    stop: int
    use_btag_bit: bool

    def read_objects(self, fat_jet_collection: str) -> DetectorObjects:
        tau = self._read_leaf(fat_jet_collection, "Tau[5]")
        tau_1, tau_2 = tau[..., _TAU_1], tau[..., _TAU_2]
        substructure = {
            "track_count": self._read_leaf(fat_jet_collection, "NCharged"),
            "tau21": tau_2 / ak.where(tau_1 > 0, tau_1, np.nan),
        }
        met, met_phi = (self._read_leaf("MissingET", leaf)[:, 0] for leaf in ("MET", "Phi"))
        electrons = self._read_leptons("Electron", pdg.ELECTRON)
        muons = self._read_leptons("Muon", pdg.MUON)
        return DetectorObjects(
            leptons=ak.concatenate([electrons, muons], axis=1),
            jets=self._read_jets("Jet"),
            fat_jets=self._read_jets(fat_jet_collection, **substructure),
            missing_momentum=make_four_vectors(pt=met, eta=0.0, phi=met_phi, mass=0.0),
            weight=self._read_leaf("Event", "Weight")[:, 0].to_numpy(),
        )

    def _read_leptons(self, collection: str, flavour: int) -> ak.Array:
        momentum = self._read_pt_eta_phi(collection)
        charge = self._read_leaf(collection, "Charge")
        return make_four_vectors(**momentum, mass=0.0, charge=charge, flavour=flavour)

    def _read_jets(self, collection: str, **extra_fields: ak.Array) -> ak.Array:
        momentum = self._read_pt_eta_phi(collection)
        if self.use_btag_bit:
            tag = self._read_leaf(collection, "BTag") % 2
        else:
            inputs = momentum["pt"], momentum["eta"], self._read_leaf(collection, "Flavor")
            flat_tag = compute_tag_probability(*(ak.flatten(array).to_numpy() for array in inputs))
            tag = ak.unflatten(flat_tag, ak.num(momentum["pt"]))
        mass = self._read_leaf(collection, "Mass")
        return make_four_vectors(**momentum, mass=mass, tag=tag, **extra_fields)

    def _read_pt_eta_phi(self, collection: str) -> dict[str, ak.Array]:
        return {leaf.lower(): self._read_leaf(collection, leaf) for leaf in ("PT", "Eta", "Phi")}

    def _read_leaf(self, collection: str, leaf: str) -> ak.Array:
        branch = self.tree[collection][f"{collection}.{leaf}"]
        return ak.values_astype(
            branch.array(entry_start=self.start, entry_stop=self.stop), np.float64
        )
