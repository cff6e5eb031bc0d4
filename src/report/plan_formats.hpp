#pragma once

#include <string>

#include "predict/plan.hpp"
#include "report/formats.hpp"

namespace shardwise {

std::string render_plan_text(const predict::Plan& plan, const TextStyle& style);
std::string render_plan_markdown(const predict::Plan& plan);
std::string render_plan_json(const predict::Plan& plan);

}  // namespace shardwise
