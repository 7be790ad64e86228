#include "ingest/constant_labels.h"

#include <algorithm>
#include <vector>

#include "model/labels.h"

namespace kiln::ingest {

void ConstantLabelSink::Write(const Batch& batch) {
  if (labels_.empty()) return sink_.Write(batch);
  labelled_ = batch;
  labelled_.label_keys.Clear();
  std::vector<Label> labels;
  std::string key;
  for (size_t i = 0; i < batch.label_keys.size(); ++i) {
    labels.clear();
    ForEachLabel(batch.label_keys[i], [&](Label label) { labels.push_back(label); });
    for (const auto& [name, value] : labels_) {
      if (std::ranges::find(labels, name, &Label::name) == labels.end()) labels.push_back({name, value});
    }
    key.clear();
    AppendLabelKey(labels, key);
    labelled_.label_keys.Add(key);
  }
  sink_.Write(labelled_);
}

}  // namespace kiln::ingest
