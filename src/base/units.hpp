#pragma once

#include <string>
#include <string_view>

namespace shardwise {

inline constexpr double kBytesPerGigabit = 1e9 / 8;
inline constexpr double kBytesPerGibibyte = 1024.0 * 1024 * 1024;

/// Three significant digits, without an exponent: "206", "4.6", "0.125".
std::string format_number(double value);
/// "206 s", "4.6 ms", "12 us".
std::string format_seconds(double seconds);
/// Decimal units, as network tools use: "184 GB".
std::string format_bytes(double bytes);
/// Binary units, as GPU memory is counted: "60.1 GiB".
std::string format_gibibytes(double bytes);
/// "7 Gbit/s", "190 Mbit/s".
std::string format_link_rate(double bytes_per_second);
/// "43%", "<1%".
std::string format_percent(double fraction);

/// Bytes per second from "400Gbit", "200 Mbps" or "12.5GB/s". Throws UsageError where the unit is
/// missing, or leaves open whether it means bits or bytes.
double parse_link_rate(std::string_view text);
/// Seconds from "700ms", "26 min" or "1h30m". Throws UsageError where a unit is missing.
double parse_duration(std::string_view text);

}  // namespace shardwise
