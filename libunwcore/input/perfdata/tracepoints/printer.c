/* SPDX-License-Identifier: MIT */
/* Gives libtraceevent only what has been checked, and names kernel functions for it. */
#include "input/perfdata/tracepoints/printer.h"

#ifdef HAVE_LIBTRACEEVENT
#include <event-parse.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/map.h"
#include "input/perfdata/constants.h"
#include "input/perfdata/tracepoints/print_check.h"
#include "store/process_lock.h"

/* A sample, and the zeros that the longest array at its end would be read from. */
#define PADDED_SAMPLE_BYTES (UWC_MAX_RECORD_SIZE + UWC_WORD * (UWC_MAX_PRINTED_COUNT + 1))
#define MAX_NAMED_ADDRESSES 65536

struct kernel_function {
	uint64_t start;
	char name[]; /* empty if the address has none */
};

struct uwc_trace_printer {
	struct tep_handle *tep;
	struct trace_seq text;
	const unwcore_space *kernel;
	struct uwc_map functions; /* by any address in them */
	bool out_of_memory;
	_Alignas(uint64_t) uint8_t sample[PADDED_SAMPLE_BYTES];
};

/* NULL if out of memory. */
static struct kernel_function *name_address(const unwcore_space *kernel, uint64_t addr)
{
	struct unwcore_frame frame = { .ip = addr, .vaddr = addr, .method = UNWCORE_METHOD_KERNEL };
	struct unwcore_name name = { .size = sizeof(name) };
	struct unwcore_mapping mapping;
	unwcore_names *names;

	if (unwcore_space_find(kernel, addr, &mapping, sizeof(mapping)) == 0)
		frame.module = mapping.module;
	if (unwcore_symbolize(&frame, 1, sizeof(frame), NULL, &names) != 0)
		return NULL;
	unwcore_names_get(names, 0, 0, &name);

	size_t size = name.symbol ? strlen(name.symbol) + 1 : 1;
	struct kernel_function *function = malloc(sizeof(*function) + size);

	if (function) {
		function->start = name.start;
		memcpy(function->name, name.symbol ? name.symbol : "", size);
	}
	unwcore_names_free(names);
	return function;
}

/* For %ps and %pS. */
static char *resolve_function(void *context, unsigned long long *addr, char **module)
{
	struct uwc_trace_printer *printer = context;
	struct kernel_function *function = uwc_map_find(&printer->functions, *addr, NULL, NULL);

	if (!function) {
		if (printer->functions.count == MAX_NAMED_ADDRESSES)
			uwc_map_clear(&printer->functions, free);
		function = name_address(printer->kernel, *addr);
		if (!function || !uwc_map_add(&printer->functions, *addr, function)) {
			printer->out_of_memory = true;
			free(function);
			return NULL;
		}
	}
	*addr = function->start;
	*module = NULL;
	return function->name[0] ? function->name : NULL;
}

/* The library loads the address of a string in this machine's byte order. */
static uint64_t as_loaded(const struct uwc_tracing_data *data, uint64_t addr)
{
	if (data->big_endian == tep_is_bigendian())
		return addr;
	return __builtin_bswap64(addr) >> 8 * (sizeof(addr) - data->long_size);
}

/* Each line is like `0xffffffff82825f24 : "thaw_processes"`. False if out of memory. */
static bool add_strings(struct tep_handle *tep, const struct uwc_tracing_data *data)
{
	struct uwc_tracing_file rest = data->strings;
	char line[512];

	while (uwc_take_line(&rest, line, sizeof(line))) {
		const char *quoted = strchr(line, '"');

		/* The library would read before the start of a shorter one. */
		if (quoted && strlen(quoted) >= strlen("\"ab\"") &&
		    tep_register_print_string(tep, quoted,
					      as_loaded(data, strtoull(line, NULL, 16))) != 0)
			return false;
	}
	return true;
}

int uwc_trace_printer_new(const struct uwc_tracing_data *data, struct uwc_trace_printer **printer)
{
	struct uwc_trace_printer *made = calloc(1, sizeof(*made));

	if (!made)
		return UNWCORE_E_NO_MEMORY;
	trace_seq_init(&made->text);
	made->tep = tep_alloc();
	if (!made->tep || tep_set_function_resolver(made->tep, resolve_function, made) != 0 ||
	    !add_strings(made->tep, data)) {
		uwc_trace_printer_free(made);
		return UNWCORE_E_NO_MEMORY;
	}
	tep_set_file_bigendian(made->tep, data->big_endian ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
	tep_set_long_size(made->tep, data->long_size);
	*printer = made;
	return 0;
}

void uwc_trace_printer_free(struct uwc_trace_printer *printer)
{
	if (!printer)
		return;
	tep_free(printer->tep);
	trace_seq_destroy(&printer->text);
	uwc_map_clear(&printer->functions, free);
	free(printer);
}

/* Of a field's type, printing depends only on its shape. */
static void write_field(FILE *file, const struct uwc_trace_field *field)
{
	static const char *const types[] = { [UWC_SHAPE_SCALAR] = "int",
					     [UWC_SHAPE_ARRAY] = "char",
					     [UWC_SHAPE_DATA_LOC] = "__data_loc char[]",
					     [UWC_SHAPE_REL_LOC] = "__rel_loc char[]" };

	fprintf(file, "\tfield:%s %s", types[field->shape], field->name);
	if (field->shape == UWC_SHAPE_ARRAY)
		fprintf(file, "[%u]", field->length);
	fprintf(file, ";\toffset:%u;\tsize:%u;\tsigned:%d;\n", field->offset, field->size,
		field->is_signed);
}

/* The library finds a sample's format by common_type, and takes its place from any format. */
static void write_format(FILE *file, const struct uwc_trace_format *format)
{
	fprintf(file, "name: event\nID: %u\nformat:\n", format->id);
	write_field(file, &(struct uwc_trace_field){ .name = "common_type", .size = 2 });
	fputc('\n', file);
	for (size_t i = 0; i < format->field_count; i++)
		write_field(file, &format->fields[i]);
	fprintf(file, "\nprint fmt: %s\n", format->print);
}

bool uwc_trace_printer_add(struct uwc_trace_printer *printer, struct uwc_trace_format *format)
{
	if (!uwc_print_format_is_safe(format))
		return true;

	char *text = NULL;
	size_t size;
	FILE *file = open_memstream(&text, &size);
	struct tep_event *event;
	enum tep_errno error = TEP_ERRNO__MEM_ALLOC_FAILED;

	if (!file)
		return false;
	write_format(file, format);
	if (!(ferror(file) | fclose(file)) && text) {
		/* The parser's state is global. */
		uwc_process_lock();
		error = tep_parse_format(printer->tep, &event, text, size, "recorded");
		uwc_process_unlock();
	}
	free(text);
	format->is_printable = !error && !(event->flags & TEP_EVENT_FL_FAILED);
	return error != TEP_ERRNO__MEM_ALLOC_FAILED;
}

const char *uwc_trace_printer_print(struct uwc_trace_printer *printer, struct uwc_cursor raw,
				    const unwcore_space *kernel)
{
	struct tep_record record = { .data = printer->sample, .size = (int)raw.left };

	memcpy(printer->sample, raw.at, raw.left);
	printer->kernel = kernel;
	trace_seq_reset(&printer->text);
	tep_print_event(printer->tep, &printer->text, &record, "%s", TEP_PRINT_INFO);
	trace_seq_terminate(&printer->text);
	memset(printer->sample, 0, raw.left);
	return printer->out_of_memory || printer->text.state != TRACE_SEQ__GOOD
		       ? NULL
		       : printer->text.buffer;
}
#else
int uwc_trace_printer_new(const struct uwc_tracing_data *data, struct uwc_trace_printer **printer)
{
	(void)data;
	(void)printer;
	return UNWCORE_E_UNSUPPORTED;
}

void uwc_trace_printer_free(struct uwc_trace_printer *printer)
{
	(void)printer;
}

bool uwc_trace_printer_add(struct uwc_trace_printer *printer, struct uwc_trace_format *format)
{
	(void)printer;
	(void)format;
	return true;
}

const char *uwc_trace_printer_print(struct uwc_trace_printer *printer, struct uwc_cursor raw,
				    const unwcore_space *kernel)
{
	(void)printer;
	(void)raw;
	(void)kernel;
	return NULL;
}
#endif
