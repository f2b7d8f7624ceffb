#pragma once

// Each appends one SVG picture of a scaling result to an element.

#include <nlohmann/json_fwd.hpp>
#include <pugixml.hpp>

#include <string_view>

namespace ringside::scale {

/// Of a part of a step, or of a span on another stream.
const char* colour_of(std::string_view part);

void draw_curve(pugi::xml_node parent, const nlohmann::json& runs);
void draw_breakdown(pugi::xml_node parent, const nlohmann::json& runs);
void draw_timeline(pugi::xml_node parent, const nlohmann::json& report);
/// The ranks in ring order, by host.
void draw_ring(pugi::xml_node parent, const nlohmann::json& report);

}  // namespace ringside::scale
