#include "readers/read_inputs.hpp"

#include <new>

#include "base/error.hpp"
#include "base/input_files.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"
#include "readers/captures.hpp"
#include "readers/kineto/trace_reader.hpp"

namespace shardwise {
namespace {

/// Enough to tell what a file is.
constexpr size_t kHeadSize = size_t{64} << 10;

kineto::Trace unread(Input input) { return {.input = std::move(input)}; }

kineto::Trace read_content(const std::string& path, PeekableSource& content, bool named,
                           int threads) {
  const std::string_view head = content.peek(kHeadSize);
  if (kineto::looks_like_trace(head)) {
    try {
      return kineto::read_trace(path, content, {.threads = threads});
    } catch (const InputError& error) {
      return unread({.path = path, .kind = "trace", .note = error.what()});
    } catch (const std::bad_alloc&) {
      return unread({.path = path, .kind = "trace", .note = "there is not enough memory for it"});
    }
  }
  if (!content.failure().empty()) return unread({.path = path, .note = content.failure()});
  if (trim(head).empty())
    return unread({.path = path, .kind = "empty", .note = "the file is empty"});
  const bool is_binary = head.find('\0') != std::string_view::npos;
  return unread({.path = path,
                 .kind = is_binary ? "binary" : "text",
                 .note = is_binary ? "binary data, not a PyTorch profiler trace"
                                   : "text, but not a PyTorch profiler trace",
                 .bystander = !named});
}

std::vector<kineto::Trace> read_file(const InputFile& file, int threads, ByteCounter& counter) {
  std::vector<kineto::Trace> contents;
  const auto fail = [&](const std::string& path, const std::string& cause) {
    contents.push_back(unread({.path = path, .note = cause}));
  };
  if (!file.problem.empty()) {
    fail(file.path, file.problem);
    return contents;
  }
  const auto read = [&](const std::string& path, PeekableSource& content) {
    contents.push_back(read_content(path, content, file.named && path == file.path, threads));
  };
  visit_contents(file.path, counter, {read, fail});
  return contents;
}

/// Small files are read side by side. Large ones take turns and share the threads, so that only
/// one of them has its events in memory.
std::vector<std::vector<kineto::Trace>> read_files(const std::vector<InputFile>& files, int threads,
                                                   ByteCounter& counter) {
  constexpr std::uint64_t kLargeFile = std::uint64_t{16} << 20;
  std::vector<std::vector<kineto::Trace>> results(files.size());
  std::vector<size_t> small;
  for (size_t i = 0; i < files.size(); ++i) {
    if (files[i].size < kLargeFile && files.size() >= 2 * static_cast<size_t>(threads)) {
      small.push_back(i);
    } else {
      results[i] = read_file(files[i], threads, counter);
    }
  }
  std::atomic<size_t> next = 0;
  run_on_threads(small.empty() ? 1 : threads, [&] {
    for (size_t i = next++; i < small.size(); i = next++) {
      results[small[i]] = read_file(files[small[i]], 1, counter);
    }
  });
  return results;
}

void state_facts(const kineto::Header& header, const Source& source, Job& job) {
  if (header.world_size) job.world_size.state(*header.world_size, source);
  if (!header.nccl_version.empty()) job.nccl_version.state(header.nccl_version, source);
  if (!header.gpu_name.empty()) job.gpu_name.state(header.gpu_name, source);
  if (header.gpu_memory_bytes > 0) job.gpu_memory_bytes.state(header.gpu_memory_bytes, source);
  if (header.gpu_generation > 0) job.gpu_generation.state(header.gpu_generation, source);
  if (header.visible_gpus > 0) job.visible_gpus.state(header.visible_gpus, source);
}

/// A merged trace has lost its header, but its collectives still name the default group.
void state_world_size(const Timeline& timeline, Job& job) {
  for (const Collective& collective : timeline.collectives) {
    if (collective.group && collective.group->description == "default_pg" &&
        collective.group_size > 0) {
      return job.world_size.state(collective.group_size, {timeline.paths.front()});
    }
  }
}

}  // namespace

void read_inputs(const std::vector<std::string>& paths, int threads, ReadProgress& progress,
                 Job& job) {
  const std::vector<InputFile> files = list_input_files(paths);
  for (const InputFile& file : files) progress.total += file.size;

  std::vector<Timeline> captures;
  for (std::vector<kineto::Trace>& contents : read_files(files, threads, progress.done)) {
    for (kineto::Trace& trace : contents) {
      for (const kineto::Header& header : trace.headers) {
        state_facts(header, {trace.input.path}, job);
      }
      for (Timeline& timeline : trace.timelines) {
        state_world_size(timeline, job);
        captures.push_back(std::move(timeline));
      }
      job.inputs.push_back(std::move(trace.input));
    }
  }
  join_captures(std::move(captures), job);
}

}  // namespace shardwise
