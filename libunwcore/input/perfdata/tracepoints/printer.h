/* SPDX-License-Identifier: MIT */
/* Prints the fields of a tracepoint as the kernel would. This is the only user of libtraceevent. */
#pragma once

#include "input/perfdata/tracepoints/format.h"

/* It has one user at a time. */
struct uwc_trace_printer;

/* Returns 0, UNWCORE_E_NO_MEMORY, or UNWCORE_E_UNSUPPORTED in a build without libtraceevent. */
int uwc_trace_printer_new(const struct uwc_tracing_data *data, struct uwc_trace_printer **printer);
void uwc_trace_printer_free(struct uwc_trace_printer *printer);

/* Sets `is_printable` if the print format can be used. False if out of memory. */
bool uwc_trace_printer_add(struct uwc_trace_printer *printer, struct uwc_trace_format *format);
/*
 * The text for a printable format and the raw bytes of a sample that uwc_print_format_is_safe()
 * allows. It lasts until the next call, and is NULL if out of memory. `kernel` names functions.
 */
const char *uwc_trace_printer_print(struct uwc_trace_printer *printer, struct uwc_cursor raw,
				    const unwcore_space *kernel);
