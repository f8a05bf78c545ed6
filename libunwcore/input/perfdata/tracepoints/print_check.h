/* SPDX-License-Identifier: MIT */
/* Decides whether libtraceevent can be trusted with a tracepoint's print format. */
#pragma once

#include "input/perfdata/tracepoints/format.h"

/* The most bytes or elements that a print format may ask for at once. */
#define UWC_MAX_PRINTED_COUNT 4096

/*
 * Sets `is_count` in the fields that the print format uses as counts. It is safe for a sample
 * whose fields all lie within it, and whose counts are within the limit.
 */
bool uwc_print_format_is_safe(struct uwc_trace_format *format);
