/* SPDX-License-Identifier: MIT */
/* Repeats the options that affect chains, and quotes them for the shell. */
#include "cli/advice/explain_command.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/shell_word.h"

static void write_option(struct uwc_text *text, const char *name, const char *value)
{
	if (!value)
		return;
	uwc_text_printf(text, " %s ", name);
	write_shell_word(text, value);
}

/* Filters are left out, since they change neither a sample's number nor its chain. */
static void write_options(struct uwc_text *text, const struct options *options)
{
	write_option(text, "--sysroot", options->sysroot);
	for (size_t i = 0; i < options->debug_dirs.count; i++)
		write_option(text, "--debug-dir", options->debug_dirs.items[i]);
	write_option(text, "--buildid-dir", options->buildid_dir);
	write_option(text, "--kallsyms", options->kallsyms);
	write_option(text, "--vmlinux", options->vmlinux);
	write_option(text, "--exe", options->exe);
	write_option(text, "--cache-dir", options->cache_dir);
	write_option(text, "--skew", options->force_skew ? unwcore_skew_name(options->skew) : NULL);
	uwc_text_string(text, options->strict ? " --strict" : "");
	uwc_text_string(text, options->no_stitch ? " --no-stitch" : "");
}

/* The name by which another process can read the same recording, to be freed; or NULL. */
static char *lasting_name(const char *recording)
{
	const char *path = strcmp(recording, "-") ? recording : "/dev/stdin";
	bool is_descriptor = !strcmp(path, "/dev/stdin") || !strncmp(path, "/dev/fd/", 8);
	struct stat status;

	if (stat(path, &status) || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
		return NULL;
	return is_descriptor ? realpath(path, NULL) : strdup(path);
}

/* Only the perf format takes --keep-dumps, so a live recording with dumps is its output. */
static const char *recording_of(const struct options *options, struct tally example)
{
	if (options->is_live)
		return options->output;
	return options->operand_count ? options->operands[example.recording]
				      : options_recording(options);
}

void write_explain_command(const struct options *options, struct tally example,
			   struct uwc_text *text)
{
	bool lacks_dump = options->is_live ? !options->keep_dumps : example.is_stored;
	const char *recording = lacks_dump ? NULL : recording_of(options, example);
	char *name = recording ? lasting_name(recording) : NULL;

	if (!name) {
		uwc_text_printf(
			text, "such as sample %" PRIu64 ", which can be explained only from %s",
			example.sample, lacks_dump ? "a recording that has its dump" : "a file");
		return;
	}
	write_shell_word(text, program_invocation_name);
	uwc_text_printf(text, " explain --sample %" PRIu64, example.sample);
	write_options(text, options);
	/* By its name, a file on standard input would gain the binaries in its folder. */
	if (!strcmp(recording, "-"))
		uwc_text_string(text, " - <");
	else
		uwc_text_string(text, *name == '-' ? " -- " : " ");
	write_shell_word(text, name);
	free(name);
}
