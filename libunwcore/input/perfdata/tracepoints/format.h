/* SPDX-License-Identifier: MIT */
/* The format of one tracepoint: where its fields are, and how the kernel prints them. */
#pragma once

#include "base/arena.h"
#include "input/perfdata/tracepoints/tracing_data.h"
#include "unwcore.h"

/* The kernel's largest formats have about 40 fields and 10 KiB. */
#define UWC_MAX_TRACE_FIELDS 256
#define UWC_MAX_FORMAT_BYTES 65536
/* What C names and numbers are made of. */
#define UWC_WORD_CHARACTERS "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum uwc_field_shape {
	UWC_SHAPE_SCALAR,
	UWC_SHAPE_ARRAY,    /* with a size of 0, it is the rest of the sample */
	UWC_SHAPE_DATA_LOC, /* 16 bits of length above 16 of offset, from the start of the sample */
	UWC_SHAPE_REL_LOC   /* the same, from the end of the field */
};

struct uwc_trace_field {
	const char *name;
	enum uwc_field_shape shape;
	uint16_t offset;
	uint16_t size;
	uint16_t length; /* of an array, in elements; 0 if the format does not say */
	bool is_signed;
	bool is_char;
	bool is_address; /* a pointer or an unsigned long */
	bool is_count;	 /* the print format takes it for a number of bytes or elements */
};

struct uwc_trace_format {
	uint16_t id;
	struct uwc_trace_field *fields;
	size_t field_count;
	size_t common_count; /* the first fields, which all tracepoints have */
	const char *print;   /* a format string and its arguments, in C */
	bool is_printable;   /* libtraceevent has it */
};

/* Returns 0, UNWCORE_E_FORMAT or UNWCORE_E_NO_MEMORY. The format's parts are in the arena. */
int uwc_trace_format_parse(struct uwc_trace_format *format, const struct uwc_format_file *source,
			   struct uwc_arena *arena);
/* False if the field is not within the sample's raw bytes. The value points into those. */
bool uwc_trace_field_read(const struct uwc_trace_field *field, struct uwc_cursor raw,
			  struct unwcore_field *value);

static inline bool uwc_trace_field_is_dynamic(const struct uwc_trace_field *field)
{
	return field->shape == UWC_SHAPE_DATA_LOC || field->shape == UWC_SHAPE_REL_LOC;
}
