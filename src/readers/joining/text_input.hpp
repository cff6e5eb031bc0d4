#pragma once

#include <vector>

#include "job/job.hpp"
#include "readers/documents/document.hpp"

namespace shardwise {

/// One text file, between reading it and joining it with the others.
struct TextInput {
  size_t input = 0;  ///< its place in Job::inputs
  bool named = false;
  TextFacts facts;
  std::vector<Document> documents;
  /// Why it was left out although we can read it; empty for a file that counts.
  std::string set_aside;
};

/// States what all the texts say of one run, and settles each one's entry in `job.inputs`.
void join_texts(std::vector<TextInput> texts, Job& job);

}  // namespace shardwise
