#include "base/redactor.hpp"

#include <algorithm>
#include <cctype>

#include <arpa/inet.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include "base/secrets.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

constexpr std::string_view kCutMark = "...";

bool is_in_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

/// What `pattern` matches at the start of `text`, less the punctuation that ends a sentence.
std::string_view leading_match(std::string_view text, const RE2& pattern) {
  re2::StringPiece rest(text.data(), text.size());
  if (!RE2::Consume(&rest, pattern)) return {};
  const std::string_view match = text.substr(0, text.size() - rest.size());
  return match.substr(0, match.find_last_not_of(".:,") + 1);
}

std::string shape_of(std::string_view name) {
  static const RE2 number(R"(\d+)");
  std::string shape = lower_case(name);
  RE2::GlobalReplace(&shape, number, "#");
  return shape;
}

bool is_ip_address(std::string_view text) {
  const std::string copy(text);
  in6_addr unused{};
  return inet_pton(contains(text, ":") ? AF_INET6 : AF_INET, copy.c_str(), &unused) == 1;
}

/// Such a name tells nothing of its owner, and would garble our own sentences.
bool is_anonymous_host(std::string_view name) {
  return name.size() < 2 || shape_of(name) == "#" || is_ip_address(name) ||
         is_any(lower_case(name), {"localhost", "node", "nodes", "host", "hosts", "hostname",
                                   "none", "null", "gpu", "rank", "master", "worker", "main"});
}

/// The same on every machine, or no path at all: "Gbit/s", "NET/IB/0/GDRDMA", "3/100".
bool is_public_path(std::string_view path) {
  static const RE2 everywhere(
      R"(/(?:dev/(?:shm|infiniband|null)(?:/(?:uverbs|nccl-|rdma_cm)\w*)?|(?:sys|proc)(?:/.*)?)"
      R"(|etc/(?:nccl\.conf|security/limits\.conf)|(?:opt/amazon|usr/lib\w*|usr/local/cuda)(?:/.*)?)/?)"
      R"(|[\w.+]*/(?:s|it|sec|second|step|iter|node|gpu|GPU)|[\d.]+(?:/[\d.]+)+|[\d.]*/[\d.]*)"
      R"(|(?:NET|P2P|SHM|ENV|TUNER|PROFILER|COLLNET|NVLS|[A-Z\d]{1,4})(?:/(?:[A-Z\d]+|Socket|Plugin|Libfabric|direct|read))+)"
      R"(|n/a|vpc\.amazonaws\.com/efa|nvidia\.com/\w+)");
  return RE2::FullMatch(path, everywhere);
}

}  // namespace

void Redactor::Names::add(std::string_view name) {
  all.emplace(name);
  lengths.insert(name.size());
}

size_t Redactor::Names::longest_in(std::string_view text) const {
  for (const size_t length : lengths) {
    const bool ends_word =
        length == text.size() || (length < text.size() && !is_in_word(text[length]));
    if (ends_word && all.contains(text.substr(0, length))) return length;
  }
  return 0;
}

void Redactor::add_host(std::string_view name) {
  if (is_anonymous_host(name)) return;
  hosts_.add(safe_to_show(name));
  // One letter and a number is as likely a GPU.
  if (std::ranges::any_of(name, is_digit) && shape_of(name).size() > 2)
    host_shapes_.insert(shape_of(name));
  if (const size_t dot = name.find('.'); dot != std::string_view::npos)
    add_host(name.substr(0, dot));
}

void Redactor::add_path(std::string_view path, bool is_private) {
  // As it will be shown.
  const std::string whole = safe_to_show(path);
  for (const std::string& name : {whole, whole.substr(whole.find_last_of("/!") + 1)}) {
    if (name.size() > 2 && (is_private || contains_any(name, {".", "/"}))) paths_.add(name);
  }
}

void Redactor::learn_hosts(std::string_view text) {
  static const std::string names = R"(["']?([A-Za-z][\w.,:-]*))";
  static const RE2 places[] = {
      RE2(R"((?i:master[_-]addr|rdzv[_-]endpoint|main[_-](?:process[_-]ip|address)|node_?(?:list|names?|addr))"
          R"(|head[_-]node\w*|host(?:name)?s?|nccl_comm_id|exclude)["']?(?:=|:-|:=|": ))" +
          names),
      RE2(R"((?:--(?:master[_-]addr|rdzv[_-]endpoint|main[_-]process[_-]ip|nodelist|hosts?|exclude))"
          R"(|\s-[wH]|\bssh|Pid +\d+ on|master_addr:|main_process_ip:) +)" +
          names),
      RE2(R"((?:^|[^%\w.-])([A-Za-z][\w.-]*)(?::\d+:\d+ \[|<\d\d+>| slots=))"),
      RE2(R"(\w@([A-Za-z][\w.-]*))")};
  for (const RE2& place : places) {
    re2::StringPiece rest(text.data(), text.size());
    for (std::string list; RE2::FindAndConsume(&rest, place, &list);) {
      for (std::string_view name : split(list, ',')) {
        name = name.substr(0, name.find(':'));
        add_host(name.substr(0, name.find_last_not_of(".-") + 1));
      }
    }
  }
}

std::string Redactor::numbered(const std::string& kind, std::string_view original) {
  std::map<std::string, size_t>& numbers = numbers_[kind];
  return fmt::format("{}-{}", kind, numbers.emplace(original, numbers.size() + 1).first->second);
}

bool Redactor::is_common_file_name(std::string_view name) const {
  static const RE2 common(
      R"((?:[._-]?(?:rank|train|pretrain|finetune|run|job|launch|slurm|sbatch|config|ds|fsdp|nccl|trace|probe|record)"
      R"(|hostfile|hosts|nodes|ports|ibstat|output|stdout|stderr|script|Dockerfile|env|conf|log|out|err|txt|json|ya?ml|toml|sh|py|pt|gz|zst|zip|tar)(?:[_-]?\d{1,8})?)+)");
  for (size_t at = 0; at < name.size(); ++at) {
    if (hosts_.longest_in(name.substr(at)) > 0) return false;
  }
  return RE2::FullMatch(name, common);
}

std::string Redactor::hidden_path(std::string_view path) {
  static const RE2 ending(
      R"(((?:\.(?:log|out|err|txt|json|ya?ml|toml|conf|sh|slurm|sbatch|py|so|md|gz|zst|zip|tar))+)$)");
  const size_t start = path.find_last_of("/!\\") + 1;
  const std::string_view name = path.substr(start);
  std::string kept;
  const bool is_file = RE2::PartialMatch(name, ending, &kept);
  if (!is_file && !paths_.all.contains(name) && start > 0) return numbered("path", path);
  const std::string_view folder = path.substr(0, start);
  return (folder.empty() ? "" : numbered("folder", folder) + "/") +
         (is_common_file_name(name) ? std::string(name) : numbered("file", name) + kept);
}

Redactor::Found Redactor::find_path(std::string_view text) {
  static const RE2 url(R"([a-z][a-z\d+]*://[^\s"'<>)]*)");
  static const RE2 path(
      R"([A-Za-z]:\\[^\s"'<>]*|(?:[\w.~@+-]|[^\x00-\x7f])*/(?:[^\s"'`<>()\[\],;:|&]|\[\w+\])*)");
  if (const std::string_view found = leading_match(text, url); !found.empty())
    return {found.size(), numbered("address", found)};
  const std::string_view found = leading_match(text, path);
  if (const size_t known = paths_.longest_in(text); known > 0 && known >= found.size())
    return {known, hidden_path(text.substr(0, known))};
  if (is_public_path(found) && !is_ip_address(found.substr(0, found.find('/'))))
    return {found.size(), std::string(found)};
  return {found.size(), found.empty() ? "" : hidden_path(found)};
}

Redactor::Found Redactor::find_address(std::string_view text) {
  static const RE2 mail_or_hardware(
      R"([\w.+-]+@[\w.-]+|(?:[[:xdigit:]]{2}:){5,}[[:xdigit:]]{2}\b|(?:[[:xdigit:]]{4}:){3,}[[:xdigit:]]{4}\b)"
      R"(|0x[[:xdigit:]]{16}\b|(?:enx|wlx)[[:xdigit:]]{12}\b)");
  static const RE2 version_4(R"(\d{1,3}(?:\.\d{1,3}){3}\b|\d{1,3}(?:\.\d{1,3}){1,2}\.\.\.)");
  static const RE2 version_6(R"([[:xdigit:]]*:[[:xdigit:]:]*:[[:xdigit:].]+\b)");
  std::string_view found = leading_match(text, version_6);
  if (!is_ip_address(found)) found = leading_match(text, mail_or_hardware);
  if (found.empty()) found = leading_match(text, version_4);
  if (is_any(found, {"127.0.0.1", "0.0.0.0", "::1"})) return {found.size(), std::string(found)};
  return {found.size(), found.empty() ? "" : numbered("address", found)};
}

Redactor::Found Redactor::find_host(std::string_view text) {
  static const RE2 slurm_list(R"([A-Za-z][\w.-]*(?:\[\d+(?:[,-]\d+)+\][\w.-]*)+)");
  static const RE2 word(R"([A-Za-z\d][\w.-]*)");
  static const RE2 domain(
      R"((?:[\w-]+\.)+(?:com|org|net|edu|gov|io|ai|local|internal|cluster|lan|svc|localdomain|cloud)"
      R"(|uk|de|fr|ch|cn|jp|kr|ca|it|nl|se|fi|es|au|eu))");
  std::string_view name = leading_match(text, slurm_list);
  if (!name.empty()) {
    host_shapes_.insert(shape_of(fmt::format("{}0", name.substr(0, name.find('[')))));
    return {name.size(), numbered("hosts", name)};
  }
  name = leading_match(text, word);
  const auto next_known = hosts_.all.lower_bound(name);
  const bool is_cut = text.substr(name.size()).starts_with(kCutMark) &&
                      next_known != hosts_.all.end() && next_known->starts_with(name);
  const std::string_view first_label = name.substr(0, name.find('.'));
  size_t length = hosts_.longest_in(text);
  if (host_shapes_.contains(shape_of(first_label))) length = std::max(length, first_label.size());
  const bool has_domain = length > 0 && length < name.size() && name[length] == '.';
  if (is_cut || has_domain || RE2::FullMatch(name, domain)) length = std::max(length, name.size());
  if (length == 0) return {};
  return {length, numbered("host", text.substr(0, std::min(length, text.find('.'))))};
}

std::string Redactor::redact(std::string_view text) {
  learn_hosts(text);
  std::string result;
  for (size_t at = 0; at < text.size();) {
    Found found;
    if (at == 0 || !is_in_word(text[at - 1]) || text[at] == '/') {
      for (const auto find :
           {&Redactor::find_path, &Redactor::find_address, &Redactor::find_host}) {
        if (found.length == 0) found = (this->*find)(text.substr(at));
      }
    }
    result += found.length > 0 ? std::string_view(found.stand_in) : text.substr(at, 1);
    at += std::max<size_t>(found.length, 1);
  }
  return result;
}

std::string shown(std::string_view text, Redactor* redactor) {
  return redactor != nullptr ? redactor->redact(safe_to_show(text)) : safe_to_show(text);
}

}  // namespace shardwise
