#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shardwise::predict {

using CatalogueRow = std::vector<std::string_view>;

/// The rows of data/<stem>.txt, split at spaces, without the comments.
std::vector<CatalogueRow> catalogue_rows(std::string_view stem);

/// The number that fills a cell.
double cell_number(std::string_view cell);

/// The three names most like `word`, as "a, b, c".
std::string nearest_names(std::string_view word, std::vector<std::string_view> names);

}  // namespace shardwise::predict
