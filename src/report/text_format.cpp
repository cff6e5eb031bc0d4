#include <cmath>

#include <fmt/format.h>

#include "base/secrets.hpp"
#include "base/statistics.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "report/formats.hpp"
#include "report/tables.hpp"
#include "report/wording.hpp"

namespace shardwise {
namespace {

class TextWriter {
 public:
  TextWriter(const Report& report, const TextStyle& style) : report_(report), style_(style) {}

  std::string write() {
    paragraph(describe_job(report_), 0, 0, kBold);
    paragraph(describe_step(report_), 0, 0, kBold);
    if (report_.analysis.has_breakdown()) bars();
    if (const std::string verdict = describe_verdict(report_); !verdict.empty()) {
      out_ += '\n';
      paragraph(verdict, 0, 0, report_.verdict == Verdict::kHealthy ? kGreen : kBold);
    }
    findings();
    closing();
    return std::move(out_);
  }

 private:
  static constexpr std::string_view kBold = "1";
  static constexpr std::string_view kDim = "2";
  static constexpr std::string_view kRed = "1;31";
  static constexpr std::string_view kGreen = "1;32";
  static constexpr std::string_view kYellow = "1;33";
  /// The column in which a finding's text starts.
  static constexpr size_t kMargin = 9;

  std::string painted(std::string_view text, std::string_view colour) const {
    if (!style_.colour || colour.empty()) return std::string(text);
    return fmt::format("\x1b[{}m{}\x1b[0m", colour, text);
  }

  /// Wraps `text`, of which the first line goes on after `start` columns that are already written.
  /// All text that may come from a user's file passes through here or through `table`.
  void paragraph(std::string_view text, size_t start, size_t indent, std::string_view colour = {}) {
    const std::string safe = safe_to_show(text);
    std::string line;
    for (const std::string_view word : split(safe, ' ')) {
      if (!line.empty() && start + line.size() + 1 + word.size() > style_.width) {
        out_ += painted(line, colour) + '\n' + std::string(indent, ' ');
        line.clear();
        start = indent;
      }
      line += line.empty() ? "" : " ";
      line += word;
    }
    out_ += painted(line, colour) + '\n';
  }

  void item(std::string_view text, size_t margin, std::string_view colour = {}) {
    out_.append(margin, ' ');
    paragraph(text, margin, margin + 2, colour);
  }

  void bars() {
    constexpr int kBarWidth = 36;
    const Analysis& analysis = report_.analysis;
    out_ += '\n';
    for (const Part part : all_of_enum<Part>()) {
      const double share = ratio(analysis.mean[part], analysis.step_seconds());
      if (share < 0.005 && part != Part::kCompute) continue;
      const auto filled = static_cast<int>(std::lround(share * kBarWidth));
      std::string bar = filled == 0 ? "▏" : "";
      for (int i = 0; i < filled; ++i) bar += "█";
      out_ += fmt::format("  {:<19} {:>8} {:>4}  {}\n", label_of(part),
                          format_seconds(analysis.mean[part]), format_percent(share), bar);
    }
  }

  /// The first screen has room for a few in full; the rest get their summary.
  void findings() {
    constexpr size_t kMostInFull = 3;
    bool follows_full = true;
    for (size_t i = 0; i < report_.findings.size(); ++i) {
      const Finding& finding = report_.findings[i];
      const bool in_full = style_.details || (finding.is_serious() && i < kMostInFull);
      if (in_full || follows_full) out_ += '\n';
      follows_full = in_full;
      const std::string_view colour = finding.severity == Severity::kCause     ? kRed
                                      : finding.severity == Severity::kSuspect ? kYellow
                                                                               : kDim;
      out_ += painted(fmt::format("{:<{}}", name_of(finding.severity), kMargin), colour);
      const std::string headline = finding.rule + ": " + finding.summary;
      const std::string cost = describe_cost(finding, report_);
      if (in_full) {
        paragraph(headline, kMargin, kMargin, kBold);
        if (!cost.empty()) item(cost, kMargin);
        body(finding);
      } else {
        paragraph(cost.empty() ? headline : headline + "; " + cost, kMargin, kMargin);
      }
    }
  }

  void body(const Finding& finding) {
    for (const Evidence& evidence : finding.evidence) {
      const std::string source = evidence.line ? describe_source(evidence, false) + "  " : "";
      item("- " + source + evidence.text, kMargin);
    }
    if (!finding.confirm.empty()) item("confirm: " + finding.confirm, kMargin);
    item("fix: " + finding.fix, kMargin);
  }

  void closing() {
    if (!report_.warnings.empty()) out_ += '\n';
    for (const std::string& warning : report_.warnings) item("Warning: " + warning, 0, kYellow);
    if (!report_.unchecked.empty()) out_ += "\nNot checked:\n";
    for (const Unchecked& gap : report_.unchecked) item("- " + gap.what + " " + gap.remedy, 0);
    if (style_.details) {
      for (const Table& each : detail_tables(report_)) table(each);
    }
    out_ += '\n';
    std::string more = style_.details ? "" : " More: --details";
    if (!report_.findings.empty() && !style_.details) {
      more += ", shardwise explain " + report_.findings.front().rule;
    }
    paragraph(describe_inputs(report_) + more, 0, 0, kDim);
  }

  void table(Table table) {
    std::vector<size_t> widths(table.rows.front().size());
    for (std::vector<std::string>& row : table.rows) {
      for (size_t i = 0; i < row.size(); ++i) {
        row[i] = safe_to_show(row[i]);
        widths[i] = std::max(widths[i], row[i].size());
      }
    }
    out_ += '\n' + painted(table.title, kBold) + '\n';
    for (const std::vector<std::string>& row : table.rows) {
      std::string line;
      for (size_t i = 0; i < row.size(); ++i) line += fmt::format("  {:<{}}", row[i], widths[i]);
      line.erase(line.find_last_not_of(' ') + 1);
      out_ += painted(line, &row == table.rows.data() ? kDim : "") + '\n';
    }
  }

  const Report& report_;
  const TextStyle& style_;
  std::string out_;
};

}  // namespace

std::string render_text(const Report& report, const TextStyle& style) {
  return TextWriter(report, style).write();
}

}  // namespace shardwise
