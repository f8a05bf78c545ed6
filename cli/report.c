/* SPDX-License-Identifier: MIT */
/* The two layouts of a report. */
#include "cli/report.h"
#include "cli/summary.h"

#define LABEL_WIDTH 26

static struct report_level *current(struct report *report)
{
	return &report->levels[report->depth];
}

static void begin_entry(struct report *report, const char *key)
{
	if (report->is_json && report->depth) {
		text_printf(report->text, "%s\n%*s", current(report)->has_entries ? "," : "",
			    2 * (int)report->depth, "");
		if (key)
			text_printf(report->text, "\"%s\": ", key);
	}
	current(report)->has_entries = true;
}

void report_open(struct report *report, const char *key, const char *label, enum report_shape shape)
{
	unsigned indent = current(report)->indent;

	begin_entry(report, key);
	if (report->is_json) {
		text_char(report->text, shape == REPORT_MAP ? '{' : '[');
	} else if (label) {
		text_printf(report->text, "%s%*s", indent ? "" : "\n", (int)indent, "");
		text_escaped(report->text, label);
		text_char(report->text, '\n');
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
			text_printf(report->text, "%*snone\n", (int)level->indent, "");
		return;
	}
	if (level->has_entries)
		text_printf(report->text, "\n%*s", 2 * (int)report->depth, "");
	text_char(report->text, level->shape == REPORT_MAP ? '}' : ']');
	if (!report->depth)
		text_char(report->text, '\n');
}

static void add_label(struct report *report, const char *label)
{
	int indent = (int)current(report)->indent;

	text_printf(report->text, "%*s%-*s", indent, "", LABEL_WIDTH - indent, label);
}

void report_share(struct report *report, const char *key, const char *label, uint64_t value,
		  uint64_t whole)
{
	begin_entry(report, key);
	if (report->is_json) {
		text_decimal(report->text, value, 0, ' ');
		return;
	}
	if (!label)
		return;
	add_label(report, label);
	text_decimal(report->text, value, 14, ' ');
	if (whole)
		text_printf(report->text, " %6.1f%%", percent(value, whole));
	text_char(report->text, '\n');
}

void report_number(struct report *report, const char *key, const char *label, uint64_t value)
{
	report_share(report, key, label, value, 0);
}

void report_string(struct report *report, const char *key, const char *label, const char *value)
{
	begin_entry(report, key);
	if (report->is_json) {
		text_json(report->text, value);
	} else if (label) {
		text_printf(report->text, "%*s%s: ", (int)current(report)->indent, "", label);
		text_escaped(report->text, value);
		text_char(report->text, '\n');
	}
}
