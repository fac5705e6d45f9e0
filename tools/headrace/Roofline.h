/// How long each kernel of a profile would take if only the machine held it back.
#pragma once

#include "Report.h"

namespace headrace::cli {

/// Measures the machine, and adds its peaks and each step's roofline to a report of
/// `hr_call_profile`.
///
/// A kernel takes at least as long as its arithmetic at the FMA peak, and as its traffic at the
/// bandwidth of the cache that its data can be in. Its weights were last used a whole call ago, or
/// in a loop a trip ago, so they come at the bandwidth for all the weights of that call or trip.
/// The rest has just been computed, and comes at the bandwidth for its own size.
void addRoofline(Report &profile);

/// Prints such a report, with the largest loss first.
void printProfile(const Report &profile);

} // namespace headrace::cli
