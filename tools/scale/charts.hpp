#pragma once

// Each appends one SVG picture, of a scaling result's runs or of one report, to a section of a page.

#include <nlohmann/json_fwd.hpp>
#include <pugixml.hpp>

#include <string_view>

namespace ringside::scale {

/// Of a part of a step, or of a span on another stream. A part that has none of its own gets one by its `place` among
/// the parts.
const char* colour_of(std::string_view part, std::size_t place = 0);

void draw_curve(pugi::xml_node parent, const nlohmann::json& runs);
void draw_breakdown(pugi::xml_node parent, const nlohmann::json& runs);
void draw_timeline(pugi::xml_node parent, const nlohmann::json& report);
/// The ranks in ring order, by host.
void draw_ring(pugi::xml_node parent, const nlohmann::json& report);

}  // namespace ringside::scale
