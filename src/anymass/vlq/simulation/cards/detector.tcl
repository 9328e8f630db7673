
# What anymass changes in the HL-LHC card above.

set RandomSeed $seed

# Only what the analysis reads is run, which is several times faster.
set ExecutionPath {
  ParticlePropagator
  ChargedHadronTrackingEfficiency ElectronTrackingEfficiency MuonTrackingEfficiency
  ChargedHadronMomentumSmearing ElectronMomentumSmearing MuonMomentumSmearing
  TrackMerger ECal HCal
  EFlowMerger EFlowFilter MissingET
  ElectronFilter ChargedHadronFilter
  ElectronIsolation ElectronEfficiency MuonIsolation MuonEfficiency
  SmallJets FatJets SmallJetFlavour FatJetFlavour
  BTagging FatJetTagging
  TreeWriter
}

# Tracks within 0.003 of each other are not merged. That step is slow, and a lost
# track's energy would reach its jet through the calorimeters anyway.
module Efficiency ChargedHadronTrackingEfficiency {set InputArray ParticlePropagator/chargedHadrons}
module Efficiency ElectronTrackingEfficiency {set InputArray ParticlePropagator/electrons}
module Efficiency MuonTrackingEfficiency {set InputArray ParticlePropagator/muons}

# Isolation from hadrons' tracks in a narrow cone. The card's cone of 0.3 would lose the top's
# lepton, which is inside a jet. With no isolation, leptons from heavy hadrons would count.
module Isolation ElectronIsolation {
  set IsolationInputArray ChargedHadronFilter/chargedHadrons
  set DeltaRMax 0.05
  set PTRatioMax 0.2
}
module Isolation MuonIsolation {
  set IsolationInputArray ChargedHadronFilter/chargedHadrons
  set DeltaRMax 0.05
  set PTRatioMax 0.2
}

# Particle-flow jets, with no removal of those that hold a lepton. Small jets leave leptons out.
module FastJetFinder SmallJets {
  set InputArray EFlowFilter/eflow
  set OutputArray jets
  set JetAlgorithm 6
  set ParameterR 0.4
  set JetPTMin 20.0
}
module FastJetFinder FatJets {
  set InputArray EFlowMerger/eflow
  set OutputArray jets
  set JetAlgorithm 6
  set ParameterR 0.8
  set JetPTMin 80.0
  set ComputeNsubjettiness 1
  set Beta 1.0
  set AxisMode 1
}

# A jet has the flavour of the heaviest parton of the hard process within its radius. A gluon that
# splits into heavy quarks in the shower does not make a b or c jet.
module JetFlavorAssociation SmallJetFlavour {
  set JetInputArray SmallJets/jets
  set PartonInputArray Delphes/stableParticlesLHEF
  set ParticleLHEFInputArray none
  set DeltaR 0.4
  set PartonPTMin 5.0
  set PartonEtaMax 4.0
}
module JetFlavorAssociation FatJetFlavour {
  set JetInputArray FatJets/jets
  set PartonInputArray Delphes/stableParticlesLHEF
  set ParticleLHEFInputArray none
  set DeltaR 0.8
  set PartonPTMin 5.0
  set PartonEtaMax 4.0
}

# Both kinds of jet are tagged, with the card's efficiencies.
module BTagging BTagging {set JetInputArray SmallJets/jets}
module BTagging FatJetTagging {
  set JetInputArray FatJets/jets
  set EfficiencyFormula $$::BTagging::EfficiencyFormula
}

module TreeWriter TreeWriter {
  set Branch {
    ElectronEfficiency/electrons Electron Electron
    MuonEfficiency/muons Muon Muon
    SmallJets/jets Jet Jet
    FatJets/jets FatJet Jet
    MissingET/momentum MissingET MissingET
  }
}
