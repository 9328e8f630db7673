// Writes root_objects.root and friend_target.root, which hold what uproot cannot write: objects,
// leaf lists, lists of lists and friends. Run it here with `root -l -b -q root_objects.C`.
void root_objects() {
  {
    TFile file("friend_target.root", "RECREATE");
    TTree tags("tags", "");
    double tag;
    tags.Branch("tag", &tag);
    for (int index = 0; index < 4; index++) {
      tag = index / 4.;
      tags.Fill();
    }
    tags.Write();
  }
  TFile file("root_objects.root", "RECREATE");
  TTree weights("weights", ""), sorted("sorted", ""), events("events", ""), indexed("indexed", "");
  double weight, x;
  int event;
  struct { double x; int y; } leaves;
  TLorentzVector lepton;
  TVector2 met;
  ROOT::Math::PtEtaPhiMVector photon;
  std::vector<ROOT::Math::PxPyPzEVector> jets;
  std::vector<std::vector<double>> hits;
  weights.Branch("weight", &weight);
  weights.Branch("x", &weight);
  sorted.Branch("event", &event);
  sorted.Branch("rank", &weight);
  indexed.Branch("event", &event);
  events.Branch("x", &x);
  events.Branch("leaves", &leaves, "x/D:y/I");
  events.Branch("lepton", &lepton, 32000, 0);
  events.Branch("split.", &lepton, 32000, 99);
  events.Branch("met", &met, 32000, 0);
  events.Branch("photon", &photon);
  events.Branch("jets", &jets);
  events.Branch("hits", &hits);
  for (int index = 0; index < 4; index++) {
    x = index;
    weight = 10 + index;
    event = 3 - index;
    leaves = {index / 2., -index};
    lepton.SetPtEtaPhiM(10 + index, 0.5, 1, 5);
    met.Set(3. * (index + 1), -4. * (index + 1));
    photon.SetCoordinates(20 + index, -1, 2, 0);
    jets.assign(index, ROOT::Math::PxPyPzEVector(3, 4, 12, 13 + index));
    hits.assign(index, std::vector<double>(index, index));
    for (auto tree : {&weights, &sorted, &events, &indexed}) tree->Fill();
  }
  sorted.BuildIndex("event");
  events.AddFriend("w=weights");
  events.AddFriend("tags", "friend_target.root");
  indexed.AddFriend("sorted");
  file.Write();
}
