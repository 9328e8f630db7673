// Scores a TTree with an exported model, in RDataFrame and ONNX Runtime.
//
//   c++ -O2 score.cpp -o score $(root-config --cflags --libs) -lonnxruntime
//   ./score model.onnx events.root TREE scored.root

#include <ROOT/RDataFrame.hxx>
#include <ROOT/RVec.hxx>
#include <nlohmann/json.hpp>
#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <iostream>
#include <string>
#include <vector>

namespace {

// SplitMix64's finaliser.
std::uint64_t mixBits(std::uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

// The surrogate event id for a model that was fitted without an id column.
std::uint64_t hashInputs(const ROOT::RVecF &inputs, bool useMass, const std::vector<float> &missing) {
  std::uint64_t id = 0;
  for (std::size_t j = 0; j < inputs.size() - !useMass; ++j) {
    std::uint32_t bits;
    std::memcpy(&bits, &inputs[j], sizeof bits);
    const bool isHashed = std::abs(inputs[j]) > 0 && !std::count(missing.begin(), missing.end(), inputs[j]);
    id = mixBits(id + (isHashed ? (bits & 0x807FFFFF) | 0x3F800000 : 0) + 1);
  }
  return id;
}

ROOT::RVecD scoreEvent(Ort::Session &session, ROOT::RVecF inputs, std::uint64_t id) {
  static const auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const std::int64_t shape[] = {1, static_cast<std::int64_t>(inputs.size())};
  const Ort::Value tensors[] = {Ort::Value::CreateTensor(cpu, inputs.data(), inputs.size(), shape, 2),
                              Ort::Value::CreateTensor(cpu, &id, 1, shape, 1)};
  const char *inputNames[] = {"inputs", "event_id"}, *outputNames[] = {"score", "flat_score"};
  auto outputs = session.Run(Ort::RunOptions{nullptr}, inputNames, tensors, 2, outputNames, 2);
  return {*outputs[0].GetTensorData<double>(), *outputs[1].GetTensorData<double>()};
}

void scoreTree(const char *modelPath, const char *inputPath, const char *treeName, const char *outputPath) {
  Ort::Env environment;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  Ort::Session session(environment, modelPath, options);
  auto readMetadata = [&](const char *key) {
    Ort::AllocatorWithDefaultOptions allocator;
    return nlohmann::json::parse(session.GetModelMetadata().LookupCustomMetadataMapAllocated(key, allocator).get());
  };

  ROOT::RDF::RNode events = ROOT::RDataFrame(treeName, inputPath);
  // For a model with expressions or a preselection, Define and Filter them here instead of throwing.
  if (!readMetadata("definitions").empty() || !readMetadata("preselection").is_null())
    throw std::runtime_error("Define the columns " + readMetadata("definitions").dump() +
                             " and apply the preselection " + readMetadata("preselection").dump() + " first.");

  auto makeCast = [&](const std::string &type, const std::string &name) {
    if (!events.HasColumn(name)) throw std::runtime_error("The tree has no branch " + name);
    return "static_cast<" + type + ">(" + name + ")";
  };
  std::string inputList;
  for (const std::string name : readMetadata("inputs")) inputList += makeCast("float", name) + ", ";
  events = events.Define("anymass_inputs", "ROOT::RVecF{" + inputList + "}");

  if (readMetadata("event_id").is_null()) {
    const bool useMass = readMetadata("use_mass");
    const std::vector<float> missing = readMetadata("missing");
    auto computeId = [=](const ROOT::RVecF &inputs) -> ULong64_t { return hashInputs(inputs, useMass, missing); };
    events = events.Define("anymass_id", computeId, {"anymass_inputs"});
  } else {
    events = events.Define("anymass_id", makeCast("ULong64_t", readMetadata("event_id")));
  }

  auto computeScores = [&](const ROOT::RVecF &inputs, ULong64_t id) { return scoreEvent(session, inputs, id); };
  events.Define("anymass_scores", computeScores, {"anymass_inputs", "anymass_id"})
      .Define("score", "anymass_scores[0]")
      .Define("flat_score", "anymass_scores[1]")
      .Snapshot("anymass", outputPath, {"score", "flat_score"});
}

}  // namespace

int main(int argc, char **argv) {
  try {
    if (argc != 5) throw std::runtime_error("Usage: score MODEL.onnx INPUT.root TREE OUTPUT.root");
    scoreTree(argv[1], argv[2], argv[3], argv[4]);
  } catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
