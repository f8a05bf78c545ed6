/* SPDX-License-Identifier: MIT */
/* The endings of unwcore's own formats, and those of formats that it does not write. */
#include "cli/endings.h"

#include <strings.h>

#include "base/strings.h"
#include "cli/errors.h"

static const struct {
	const char *ending;
	const char *format;
} endings[] = {
	{ ".folded", "folded" },  { ".collapsed", "folded" }, { ".jsonl", "jsonl" },
	{ ".ndjson", "jsonl" },	  { ".pprof", "pprof" },      { ".pb", "pprof" },
	{ ".svg", "flamegraph" }, { ".data", "perf" },	      { ".json", "json" },
	{ ".txt", "text" },
};

static const char *const foreign_endings[] = {
	".html",      ".htm",	  ".png",	 ".jpg",	".jpeg",    ".gif",
	".webp",      ".pdf",	  ".ps",	 ".dot",	".csv",	    ".tsv",
	".xlsx",      ".xml",	  ".yaml",	 ".yml",	".svgz",    ".zip",
	".tar",	      ".tgz",	  ".zst",	 ".xz",		".bz2",	    ".lz4",
	".7z",	      ".jfr",	  ".speedscope", ".cpuprofile", ".pftrace", ".perfetto-trace",
	".callgrind", ".parquet", ".sqlite",
};

bool ending_is_gzip(const char *path)
{
	return path && uwc_ends_with(path, ".gz");
}

/* The part of the path from its last dot, up to any ".gz". It is empty if there is none. */
static const char *ending_of(const char *path, size_t *size)
{
	size_t end = path ? strlen(path) - (ending_is_gzip(path) ? strlen(".gz") : 0) : 0;
	const char *dot = end ? memrchr(path, '.', end) : NULL;

	*size = dot ? (size_t)(path + end - dot) : 0;
	return dot ? dot : "";
}

const char *format_of_ending(const char *path)
{
	size_t size;
	const char *ending = ending_of(path, &size);

	for (size_t i = 0; i < UWC_COUNT(endings); i++)
		if (strlen(endings[i].ending) == size && !strncmp(ending, endings[i].ending, size))
			return endings[i].format;
	return NULL;
}

static bool is_foreign(const char *ending, size_t size)
{
	for (size_t i = 0; i < UWC_COUNT(foreign_endings); i++)
		if (strlen(foreign_endings[i]) == size &&
		    !strncasecmp(ending, foreign_endings[i], size))
			return true;
	return false;
}

static bool keeps_promise(const char *path, const char *format)
{
	const char *promised = format_of_ending(path);
	bool is_perf = !strcmp(format, "perf"), is_firefox = !strcmp(format, "firefox");

	if (is_perf && ending_is_gzip(path))
		return false;
	if (!promised)
		return true;
	if (!strcmp(promised, "text"))
		return !is_perf && !is_firefox && strcmp(format, "pprof") != 0;
	if (is_firefox)
		return !strcmp(promised, "json") && ending_is_gzip(path);
	return !strcmp(promised, format);
}

static const char *describe_format(const char *format)
{
	static const char *const descriptions[][2] = {
		{ "script", "the text of the script format" },
		{ "folded", "folded stacks as text" },
		{ "jsonl", "JSON lines, one for each sample" },
		{ "pprof", "a gzipped pprof profile" },
		{ "firefox", "gzipped JSON for the Firefox Profiler" },
		{ "flamegraph", "a flame graph in SVG" },
		{ "perf", "an uncompressed perf.data" },
		{ "json", "JSON" },
	};

	for (size_t i = 0; i < UWC_COUNT(descriptions); i++)
		if (!strcmp(format, descriptions[i][0]))
			return descriptions[i][1];
	return "plain text";
}

void check_ending(const char *path, const char *format)
{
	size_t size;
	const char *ending = ending_of(path, &size);

	if (is_foreign(ending, size) || !keeps_promise(path, format))
		complain("warning: despite its name, %s gets %s; --help lists the formats", path,
			 describe_format(format));
}
