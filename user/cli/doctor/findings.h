/* What is in the way, and the command that fixes it. */
#pragma once

#include "cli/doctor/outlook.h"

/*
 * An array of objects with the keys id, severity, problem and fix, which is null where no command
 * helps. The severity is error (nothing would work), warning, note, or unknown.
 */
json_t *findings_list(const struct facts *facts, const struct outlook *outlook);
