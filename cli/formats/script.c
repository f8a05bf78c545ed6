/* SPDX-License-Identifier: MIT */
/* The script format: what `perf script` prints by default. */
#include "cli/clock.h"
#include "cli/formats/format.h"
#include "replay/profile/event_name.h"

/* As in perf, a user caller's address is that of its call's last byte. */
static uint64_t shown_address(const struct uwc_frame_location *location)
{
	return location->module_info->kind == UNWCORE_MODULE_KERNEL
		       ? location->vaddr
		       : uwc_location_address(location);
}

static void describe(void *context, const struct uwc_frame_location *location,
		     const struct unwcore_name *names, size_t count, struct uwc_text *text)
{
	uint64_t address = shown_address(location), start = names[count - 1].start;

	(void)context;
	if (location->flags & UNWCORE_FRAME_AFTER_GAP)
		uwc_text_printf(text, "\t%16x %s ([unknown])\n", 0, UWC_GAP_NAME);
	for (const struct unwcore_name *name = names; name < names + count; name++) {
		uwc_text_char(text, '\t');
		uwc_text_hex(text, address, 16);
		uwc_text_char(text, ' ');
		if (location->flags & UWC_LOCATION_GUESS)
			uwc_text_string(text, UWC_GUESS_PREFIX);
		uwc_text_escaped(text, name->symbol && *name->symbol ? name->symbol : "[unknown]");
		if (name->symbol && start && address >= start) {
			uwc_text_string(text, "+0x");
			uwc_text_hex(text, address - start, 0);
		}
		uwc_text_string(text, " (");
		/* Collapse scripts make a frame of the module where there is no symbol. */
		uwc_text_frame_name(text, name->flags & UNWCORE_NAME_INLINED
						  ? "inlined"
						  : location->module_info->path);
		uwc_text_string(text, ")\n");
		if (name->file) {
			uwc_text_string(text, "  ");
			uwc_text_escaped(text, name->file);
			uwc_text_char(text, ':');
			uwc_text_decimal(text, name->line, 0, ' ');
			uwc_text_char(text, '\n');
		}
	}
}

/*
 * Readers take a line that starts with '#' for a comment, and one that starts with a space for a
 * frame. stackcollapse-perf.pl wants two characters before the space that ends the name.
 */
static void add_comm(const char *comm, struct uwc_text *text)
{
	size_t start = text->size;

	if (*comm == '#' || *comm == ' ')
		uwc_text_string(text, *comm++ == '#' ? "\\x23" : "\\x20");
	else if (!*comm)
		comm = "[unknown]";
	uwc_text_frame_name(text, comm);
	if (text->size == start + 1)
		uwc_text_char(text, ' ');
}

/*
 * perf 6.1 asks for data addresses in every recording with dumps, and a precise event that is not
 * about memory can then have one in just some samples. Readers find an event's name only at the end
 * of a line, so they would take those samples for another event's, and drop them or their periods.
 */
static bool is_precise_cycles_or_instructions(const struct uwc_replay_event *event)
{
	static const char *const names[] = { "cycles", "cpu-cycles", "instructions" };
	struct uwc_core_event_name core;
	const char *name = uwc_parse_core_event_name(event->name, &core) ? core.event : event->name;
	size_t size = strcspn(name, ":/");

	for (size_t i = 0; event->precise_ip && i < UWC_COUNT(names); i++)
		if (strlen(names[i]) == size && !strncmp(name, names[i], size))
			return true;
	return false;
}

/* The end of the header line, with what `perf script -F +period,+addr` has. */
static void add_event(const struct options *options, const struct uwc_replay_sample *sample,
		      struct uwc_text *text)
{
	const struct unwcore_record *record = &sample->record;

	uwc_text_decimal(text, record->period, 10, ' ');
	uwc_text_char(text, ' ');
	uwc_text_escaped(text, sample->event->name);
	uwc_text_string(text, ": ");
	if (record->field_text && !options->no_fields)
		uwc_text_escaped(text, record->field_text);
	if (record->data_addr && !options->no_fields &&
	    !is_precise_cycles_or_instructions(sample->event)) {
		uwc_text_string(text, record->field_text ? " " : "");
		uwc_text_hex(text, record->data_addr, 16);
	}
	uwc_text_char(text, '\n');
}

static void render(const struct options *options, const struct uwc_replay_sample *sample,
		   struct uwc_text *text)
{
	const struct unwcore_record *record = &sample->record;

	add_comm(record->comm, text);
	uwc_text_char(text, ' ');
	uwc_text_signed(text, record->tid, 5);
	if (record->cpu != UNWCORE_CPU_UNKNOWN) {
		uwc_text_string(text, " [");
		uwc_text_decimal(text, record->cpu, 3, '0');
		uwc_text_char(text, ']');
	}
	uwc_text_char(text, ' ');
	uwc_text_decimal(text, record->time / NANOSECONDS, 5, ' ');
	uwc_text_char(text, '.');
	uwc_text_decimal(text, record->time % NANOSECONDS / 1000, 6, '0');
	uwc_text_string(text, ": ");
	add_event(options, sample, text);
	for (size_t i = 0; i < sample->frame_count; i++)
		uwc_text_add(text, sample->locations[i]->text, sample->locations[i]->text_size);
	uwc_text_char(text, '\n');
}

const struct format script_format = {
	.name = "script",
	.has_fields = true,
	.describe = describe,
	.render = render,
};
