#include "readers/shell/control_flow.hpp"

#include "base/text.hpp"

namespace shardwise {
namespace {

class ScriptWalker {
 public:
  ScriptWalker(std::span<const ShellToken> tokens, ShellActions& actions)
      : tokens_(tokens), actions_(actions) {}

  void walk(Truth runs) {
    // A closing word that nothing opened is passed over.
    for (list(runs); at_ < tokens_.size(); list(runs)) ++at_;
  }

 private:
  bool sees(std::string_view word, size_t ahead = 0) const {
    return at_ + ahead < tokens_.size() && tokens_[at_ + ahead].is(word);
  }

  bool take(std::string_view word) {
    if (!sees(word)) return false;
    ++at_;
    return true;
  }

  void skip_line_ends() {
    while (take(";")) {
    }
  }

  std::span<const ShellToken> take_words() {
    const size_t start = at_;
    const bool is_test = sees("[[");
    while (at_ < tokens_.size() && !sees(";") &&
           (tokens_[at_].kind != ShellToken::Kind::kOperator ||
            (is_test && !tokens_[at_ - 1].is("]]")))) {
      ++at_;
    }
    return tokens_.subspan(start, at_ - start);
  }

  Truth list(Truth runs) {
    Truth status = Truth::kYes;
    while (at_ < tokens_.size()) {
      if (take(";") || take("&")) continue;
      if (is_any(tokens_[at_].text,
                 {"then", "elif", "else", "fi", "do", "done", "esac", "}", ")", ";;"}))
        break;
      const size_t start = at_;
      status = and_or(has_exited_ ? Truth::kNo : runs);
      at_ = std::max(at_, start + 1);
    }
    return status;
  }

  Truth and_or(Truth runs) {
    Truth status = pipeline(runs);
    while (sees("&&") || sees("||")) {
      const bool needs_success = tokens_[at_++].is("&&");
      skip_line_ends();
      const Truth next = pipeline(std::min(runs, needs_success ? status : negated(status)));
      status = needs_success ? std::min(status, next) : std::max(status, next);
    }
    return status;
  }

  Truth pipeline(Truth runs) {
    const bool is_negated = take("!");
    Truth status = command(runs);
    while (take("|") || take("|&")) {
      skip_line_ends();
      status = command(runs);
    }
    return is_negated ? negated(status) : status;
  }

  Truth command(Truth runs) {
    constexpr int kDeepest = 64;
    if (depth_ < kDeepest) {
      ++depth_;
      const bool is_compound = compound(runs);
      --depth_;
      if (is_compound) return Truth::kMaybe;
    }
    const std::span<const ShellToken> words = take_words();
    if (runs == Truth::kNo || words.empty()) return Truth::kMaybe;
    const ShellActions::Result result = actions_.run_command(words, runs);
    // An exit under a condition is an error path, and the job that ran did not take it.
    has_exited_ |= result.exits && runs == Truth::kYes;
    return result.succeeds;
  }

  bool compound(Truth runs) {
    if (take("if")) {
      conditional(runs);
    } else if (take("for") || take("while") || take("until")) {
      loop(runs);
    } else if (take("case")) {
      cases(runs);
    } else if (take("{")) {
      list(runs);
      take("}");
    } else if (take("(")) {
      const bool had_exited = has_exited_;
      actions_.run_subshell([&] { list(runs); });
      has_exited_ = had_exited;
      take(")");
    } else if (take("function") || (sees("(", 1) && sees(")", 2))) {
      function(runs);
    } else {
      return false;
    }
    return true;
  }

  void conditional(Truth runs) {
    do {
      const Truth holds = list(runs);
      take("then");
      list(std::min(runs, holds));
      runs = std::min(runs, negated(holds));
    } while (take("elif"));
    if (take("else")) list(runs);
    take("fi");
  }

  void loop(Truth runs) {
    if (tokens_[at_ - 1].is("for")) {
      const std::span<const ShellToken> words = take_words();
      if (words.size() > 2 && runs != Truth::kNo)
        actions_.start_loop(words[0], words.subspan(2), runs);
      skip_line_ends();
    } else {
      const bool is_until = tokens_[at_ - 1].is("until");
      const Truth holds = list(runs);
      runs = std::min(runs, is_until ? negated(holds) : holds);
    }
    take("do");
    list(runs);
    take("done");
  }

  void cases(Truth runs) {
    if (at_ >= tokens_.size()) return;
    const Field subject = actions_.expand(tokens_[at_++]);
    take("in");
    for (skip_line_ends(); at_ < tokens_.size() && !take("esac"); skip_line_ends()) {
      Truth matches = Truth::kNo;
      for (; at_ < tokens_.size() && !take(")"); ++at_) {
        if (tokens_[at_].kind == ShellToken::Kind::kWord)
          matches = std::max(matches, matches_pattern(subject, actions_.expand(tokens_[at_])));
      }
      list(std::min(runs, matches));
      runs = std::min(runs, negated(matches));
      take(";;");
    }
  }

  void function(Truth runs) {
    if (at_ >= tokens_.size()) return;
    const std::string& name = tokens_[at_++].text;
    if (take("(")) take(")");
    skip_line_ends();
    const size_t start = at_;
    command(Truth::kNo);
    if (runs != Truth::kNo) actions_.define_function(name, tokens_.subspan(start, at_ - start));
  }

  std::span<const ShellToken> tokens_;
  ShellActions& actions_;
  size_t at_ = 0;
  int depth_ = 0;

  bool has_exited_ = false;
};

}  // namespace

void walk_script(std::span<const ShellToken> tokens, Truth runs, ShellActions& actions) {
  ScriptWalker(tokens, actions).walk(runs);
}

}  // namespace shardwise
