#include "base/input_files.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include <fmt/format.h>

#include "base/archive_reader.hpp"
#include "base/decoders.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

namespace fs = std::filesystem;

bool is_clutter(std::string_view name) {
  return (name.starts_with('.') &&
          !is_any(name, {".", "..", ".env", ".deepspeed_env", ".nccl.conf"})) ||
         is_any(name, {"__MACOSX", "__pycache__", "site-packages", "node_modules"});
}

/// How many of a folder's files with this ending are read. Every rank may write a trace or a log.
size_t most_alike(std::string_view ending) {
  const bool is_numbered = ending.size() > 1 && is_digit(ending.back());
  return is_numbered || is_any(ending, {"", ".json", ".gz", ".zst", ".log", ".out", ".err", ".txt"})
             ? 20'000
             : 200;
}

class FileLister {
 public:
  void add(const std::string& path, bool named) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (path == "-") {
      if (seen_.insert(path).second) files_.push_back({path, 0, named});
    } else if (error) {
      files_.push_back({path, 0, named, lower_case(error.message())});
    } else if (!fs::is_directory(status) && !fs::is_regular_file(status)) {
      if (named) files_.push_back({path, 0, named});  // A pipe met in a folder could block forever.
    } else if (!seen_.insert(fs::weakly_canonical(path, error).string()).second) {
      return;  // given twice, or a symbolic link that leads back
    } else if (fs::is_directory(status)) {
      add_folder(path, named);
    } else {
      const std::uintmax_t size = fs::file_size(path, error);
      files_.push_back({path, error ? 0 : size, named});
    }
  }

  std::vector<InputFile> take() { return std::move(files_); }

 private:
  void add_folder(const std::string& path, bool named) {
    std::error_code error;
    std::vector<std::string> children;
    for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator();
         entry.increment(error)) {
      if (!is_clutter(entry->path().filename().string())) children.push_back(entry->path());
    }
    if (error) {
      files_.push_back({path, 0, named, lower_case(error.message())});
    } else if (named && children.empty()) {
      files_.push_back({path, 0, named, "the folder is empty"});
    }
    std::sort(children.begin(), children.end());
    std::map<std::string, size_t> alike;
    for (const std::string& child : children) {
      const std::string ending = fs::path(child).extension();
      if (++alike[ending] <= most_alike(ending)) add(child, false);
    }
    for (const auto& [ending, count] : alike) {
      if (count <= most_alike(ending)) continue;
      files_.push_back(
          {path, 0, false,
           fmt::format("{} more {} files, taken for a dataset", count - most_alike(ending), ending),
           true});
    }
  }

  std::set<std::string> seen_;
  std::vector<InputFile> files_;
};

void unwrap(const std::string& path, ByteSource& raw, FileSource* file, int depth,
            const ContentVisitor& visitor);

void visit_members(const std::string& path, ArchiveReader& archive, int depth,
                   const ContentVisitor& visitor) {
  bool any = false;
  while (const std::optional<std::string> name = archive.next_member()) {
    // torch.save writes a zip whose first member is this; the rest are tensors.
    if (!any && name->ends_with("/data.pkl")) throw InputError("it is a PyTorch checkpoint");
    const std::vector<std::string_view> folders = split(*name, '/');
    if (std::ranges::any_of(folders, is_clutter)) continue;
    if (!visitor.wants_more()) return;
    any = true;
    unwrap(name->empty() ? path : path + "!" + *name, archive, nullptr, depth + 1, visitor);
  }
  if (!any) throw InputError("the archive holds no files");
}

void unwrap(const std::string& path, ByteSource& raw, FileSource* file, int depth,
            const ContentVisitor& visitor) {
  constexpr int kMostLayers = 8;
  try {
    if (depth > kMostLayers) {
      throw InputError(fmt::format("it is packed more than {} layers deep", kMostLayers));
    }
    PeekableSource source(raw);
    if (const std::unique_ptr<ByteSource> decoded = open_decoder(source)) {
      unwrap(path, *decoded, nullptr, depth + 1, visitor);
    } else if (ArchiveReader::recognises(source.peek(ArchiveReader::kHeadSize))) {
      ArchiveReader archive(source, file);
      visit_members(path, archive, depth, visitor);
    } else {
      constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
      if (source.peek(kByteOrderMark.size()) == kByteOrderMark) source.skip(kByteOrderMark.size());
      visitor.on_content(path, source);
    }
  } catch (const InputError& error) {
    visitor.on_failure(path, error.what());
  }
}

}  // namespace

std::vector<InputFile> list_input_files(const std::vector<std::string>& paths) {
  FileLister lister;
  for (const std::string& path : paths) lister.add(path, true);
  return lister.take();
}

void visit_contents(const std::string& path, ByteCounter& counter, const ContentVisitor& visitor) {
  try {
    FileSource file(path, counter);
    unwrap(path, file, path == "-" ? nullptr : &file, 0, visitor);
  } catch (const InputError& error) {
    visitor.on_failure(path, error.what());
  }
}

}  // namespace shardwise
