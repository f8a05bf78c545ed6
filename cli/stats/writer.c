/* SPDX-License-Identifier: MIT */
/* The two layouts of a report. */
#include "cli/stats/writer.h"

#include "cli/summary.h"
#include "replay/escape.h"

#define LABEL_WIDTH 26

static struct report_level *current(struct report *report)
{
	return &report->levels[report->depth];
}

static void begin_entry(struct report *report, const char *key)
{
	if (report->is_json && report->depth) {
		uwc_text_printf(report->text, "%s\n%*s", current(report)->has_entries ? "," : "",
				2 * (int)report->depth, "");
		if (key)
			uwc_text_printf(report->text, "\"%s\": ", key);
	}
	current(report)->has_entries = true;
}

void report_open(struct report *report, const char *key, const char *label, enum report_shape shape)
{
	unsigned indent = current(report)->indent;

	begin_entry(report, key);
	if (report->is_json) {
		uwc_text_char(report->text, shape == REPORT_MAP ? '{' : '[');
	} else if (label) {
		uwc_text_printf(report->text, "%s%*s", indent ? "" : "\n", (int)indent, "");
		uwc_text_escaped(report->text, label);
		uwc_text_char(report->text, '\n');
		indent += 2;
	}
	report->levels[++report->depth] =
		(struct report_level){ .shape = shape, .indent = indent, .has_heading = label };
}

void report_open_item(struct report *report, const char *key, const char *name)
{
	report_open(report, NULL, name, REPORT_MAP);
	report_string(report, key, NULL, name);
}

void report_close(struct report *report)
{
	const struct report_level *level = &report->levels[report->depth--];

	if (!report->is_json) {
		if (level->has_heading && !level->has_entries)
			uwc_text_printf(report->text, "%*snone\n", (int)level->indent, "");
		return;
	}
	if (level->has_entries)
		uwc_text_printf(report->text, "\n%*s", 2 * (int)report->depth, "");
	uwc_text_char(report->text, level->shape == REPORT_MAP ? '}' : ']');
	if (!report->depth)
		uwc_text_char(report->text, '\n');
}

static void add_label(struct report *report, const char *label)
{
	int indent = (int)current(report)->indent;

	uwc_text_printf(report->text, "%*s%-*s", indent, "", LABEL_WIDTH - indent, label);
}

void report_share(struct report *report, const char *key, const char *label, uint64_t value,
		  uint64_t whole)
{
	begin_entry(report, key);
	if (report->is_json) {
		uwc_text_decimal(report->text, value, 0, ' ');
		return;
	}
	if (!label)
		return;
	add_label(report, label);
	uwc_text_decimal(report->text, value, 14, ' ');
	if (whole)
		uwc_text_printf(report->text, " %6.1f%%", percent(value, whole));
	uwc_text_char(report->text, '\n');
}

void report_number(struct report *report, const char *key, const char *label, uint64_t value)
{
	report_share(report, key, label, value, 0);
}

void report_signed(struct report *report, const char *key, int value)
{
	begin_entry(report, key);
	if (report->is_json)
		uwc_text_signed(report->text, value, 0);
}

void report_time(struct report *report, const char *key, const char *label, uint64_t time)
{
	report_number(report, key, NULL, time);
	if (report->is_json)
		return;
	add_label(report, label);
	uwc_text_decimal(report->text, time / 1000000000, 7, ' ');
	uwc_text_char(report->text, '.');
	uwc_text_decimal(report->text, time % 1000000000 / 1000, 6, '0');
	uwc_text_char(report->text, '\n');
}

void report_string(struct report *report, const char *key, const char *label, const char *value)
{
	begin_entry(report, key);
	if (report->is_json) {
		uwc_text_json(report->text, value);
	} else if (label) {
		uwc_text_printf(report->text, "%*s%s: ", (int)current(report)->indent, "", label);
		uwc_text_escaped(report->text, value);
		uwc_text_char(report->text, '\n');
	}
}
