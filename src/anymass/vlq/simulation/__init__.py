"""Event generation with MadGraph, an importance sampler, Pythia and Delphes."""
