/* SPDX-License-Identifier: MIT */
/* Compares how JIT code was named with what its files say once the recording has ended. */
#include "cli/advice/jit_names.h"

#include <stdlib.h>

#include "cli/errors.h"
#include "cli/warnings.h"
#include "replay/escape.h"
#include "store/jit.h"

#define MAX_FILES_FOR_ADVICE 3
#define NO_NAMES ", so JIT code has no names"
#define LET_IT_EXIT "let the program exit normally, which writes the rest"
#define USE_THE_ORIGINAL "use the file as the runtime wrote it, or record again"

struct jit_note {
	const char *advice; /* static */
	const char *path;   /* the store's */
	char *problem;
};

/* What happened to the frames of one module. */
struct jit_outcome {
	const struct uwc_frame_location *place; /* any of them */
	bool has_names;
	bool lacks_names;
	bool was_late; /* some were named, or left unnamed, before their code had been written */
	bool is_reused;
};

/* Much anonymous code is of a library such as PCRE, which cannot. */
static const char other_runtime[] =
	"have the runtime write a perf map if it can, and keep that with the recording";

static const char *advice_on_absence(enum runtime runtime, bool is_by_perf)
{
	switch (runtime) {
	case RUNTIME_NODE:
		return is_by_perf
			       ? "run node with --perf-basic-prof, or with --perf-prof under perf record -k mono"
			       : "run node with --perf-basic-prof or --perf-prof";
	case RUNTIME_JAVA:
		return "run java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, or "
		       "'jcmd PID Compiler.perfmap' before it ends";
	case RUNTIME_CPYTHON:
		return "run Python 3.12 or later with -X perf";
	case RUNTIME_DOTNET:
		return "run .NET with DOTNET_PerfMapEnabled=3";
	case RUNTIME_LUAJIT:
		return "build LuaJIT with XCFLAGS=-DLUAJIT_USE_PERFTOOLS";
	default:
		return other_runtime;
	}
}

static const char *advice_on_delay(enum runtime runtime)
{
	switch (runtime) {
	case RUNTIME_NODE:
		return "replay a saved recording, or use --perf-basic-prof, which is written at once";
	case RUNTIME_JAVA:
		return "replay a saved recording, or run 'jcmd PID Compiler.perfmap' now and then";
	case RUNTIME_CPYTHON:
		return "replay a saved recording, or use -X perf, which is written at once";
	default:
		return "replay a saved recording";
	}
}

static void add_note(struct jit_notes *notes, const char *path, const char *problem,
		     const char *consequence, const char *advice)
{
	struct uwc_text text = { 0 };

	uwc_text_printf(&text, "%s%s", problem, consequence);

	struct jit_note note = { advice, path, must_string(&text) };

	must_allocate(UWC_ARRAY_ADD(NULL, notes->all, note));
}

/* What would help a file in each condition. */
struct remedies {
	const char *if_missing;
	const char *if_empty;
	const char *if_corrupt;
	bool may_be_elsewhere; /* the runtime is known to write such a file */
};

static void note_file(struct jit_notes *notes, const char *path,
		      const struct uwc_jit_file_status *file, bool is_needed,
		      struct remedies remedies)
{
	if (file->condition == UWC_JIT_CORRUPT) {
		warnings_forget(path, file->problem);
		add_note(notes, path, file->problem, "", remedies.if_corrupt);
	} else if (!is_needed) {
		return;
	} else if (file->condition == UWC_JIT_MISSING) {
		notes->has_missing_file |= remedies.may_be_elsewhere;
		add_note(notes, path, file->problem, NO_NAMES, remedies.if_missing);
	} else if (file->condition == UWC_JIT_EMPTY) {
		add_note(notes, path, file->problem, NO_NAMES, remedies.if_empty);
	} else if (file->condition == UWC_JIT_UNREADABLE) {
		add_note(notes, path, file->problem, NO_NAMES,
			 "put a copy that you can read beside the recording");
	} else if (file->condition == UWC_JIT_TORN) {
		add_note(notes, path, file->problem, ", so the latest JIT code may have no names",
			 LET_IT_EXIT);
	}
}

static void note_module(struct jit_notes *notes, const struct jit_outcome *outcome,
			struct causes *causes)
{
	unwcore_module *module = outcome->place->module;
	const struct unwcore_module_id *id = uwc_module_jit_own_id(module);
	enum runtime runtime = causes_runtime_of_jit(causes, outcome->place);
	struct uwc_account account = { 0 };
	struct uwc_jit_status status = uwc_module_jit_status(&account, module);
	const char *dump = id->jitdump_path;
	const char *if_absent =
		advice_on_absence(runtime, !causes->is_by_unwcore && !causes->is_core_dump);
	struct remedies for_map = { if_absent, if_absent, USE_THE_ORIGINAL,
				    if_absent != other_runtime };
	struct remedies for_dump = { "keep it until the replay", LET_IT_EXIT, USE_THE_ORIGINAL,
				     true };

	/* A child flushes its copy of the stdio buffer into the parent's file. */
	if (runtime == RUNTIME_CPYTHON)
		for_dump.if_corrupt =
			"a fork does that to CPython's jitdump, but not to the map of -X perf";
	must_allocate(!account.out_of_memory);
	note_file(notes, id->path, &status.map, outcome->lacks_names && !dump, for_map);
	note_file(notes, dump, &status.dump, outcome->lacks_names, for_dump);
	if (!outcome->has_names && (dump ? status.dump : status.map).condition == UWC_JIT_WHOLE)
		add_note(notes, dump ? dump : id->path, "it lists none of the sampled code",
			 ", so it may be of another process with that number",
			 "if so, move it away and put the right one beside the recording");
	if (outcome->was_late)
		add_note(notes, dump ? dump : id->path,
			 "some code was listed only after its samples had been replayed",
			 ", so it has no name or that of earlier code", advice_on_delay(runtime));
	if (!dump || !outcome->is_reused)
		return;
	if (status.dump.has_cpu_times)
		add_note(notes, dump, "its times are the CPU's counter",
			 ", so a reused address has its latest name",
			 "run the program without JITDUMP_USE_ARCH_TIMESTAMP");
	else if (uwc_module_jit_has_other_clock(module))
		add_note(notes, dump, "its clock is not the recording's",
			 ", so code at a reused address may have another's name",
			 "record with -k mono");
}

static void examine(const struct uwc_frame_location *location, struct jit_outcome *outcome)
{
	const struct uwc_location_lifetime *lifetime = location->lifetime;
	struct uwc_account account = { 0 };
	struct uwc_jit_function now = { .key = lifetime->code, .is_reused = lifetime->is_reused };

	if (uwc_module_identity(location->module)->id.recording_end == UWC_STILL_RECORDING)
		uwc_module_jit_function(&account, location->module, uwc_location_address(location),
					lifetime->asked_time, &now, NULL);
	must_allocate(!account.out_of_memory);
	outcome->has_names |= now.key != 0;
	outcome->lacks_names |= !now.key;
	outcome->is_reused |= now.is_reused;
	/* A perf map has no times, so the name that it gave at the time is the better one. */
	outcome->was_late |=
		now.key && now.key != lifetime->code && (!lifetime->code || now.load_time);
}

void jit_notes_add_recording(struct jit_notes *notes, const struct uwc_locations *locations,
			     struct causes *causes)
{
	struct uwc_map outcomes = { 0 }; /* by module */

	for (; notes->examined < locations->jit.count; notes->examined++) {
		const struct uwc_frame_location *location = locations->jit.items[notes->examined];
		struct jit_outcome *outcome = uwc_map_find_address(&outcomes, location->module);
		struct uwc_account account = { 0 };

		if (!outcome) {
			outcome = allocate(1, sizeof(*outcome));
			must_allocate(uwc_map_add(&outcomes, (uintptr_t)location->module, outcome));
			/* This reads what the runtime has written since the last sample. */
			uwc_module_jit_status(&account, location->module);
		}
		must_allocate(!account.out_of_memory);
		outcome->place = location;
		examine(location, outcome);
	}
	for (size_t i = 0; i < outcomes.capacity; i++)
		if (outcomes.slots[i].value)
			note_module(notes, outcomes.slots[i].value, causes);
	uwc_map_clear(&outcomes, free);
}

static int compare_notes(const void *left, const void *right)
{
	const struct jit_note *a = left, *b = right;
	int order = strcmp(a->advice, b->advice);

	if (!order)
		order = strcmp(a->path, b->path);
	return order ? order : strcmp(a->problem, b->problem);
}

/* Says the notes that have the first one's advice, and returns how many those were. */
static size_t say_group(const struct jit_note *notes, size_t most, struct uwc_text *text)
{
	size_t count = 0, files = 0;

	for (; count < most && !strcmp(notes[count].advice, notes->advice); count++) {
		const struct jit_note *note = &notes[count];

		if ((count && !compare_notes(note - 1, note)) || files++ >= MAX_FILES_FOR_ADVICE)
			continue;
		uwc_text_string(text, "  ");
		uwc_text_escaped(text, note->path);
		uwc_text_printf(text, ": %s; %s\n", note->problem, note->advice);
	}
	if (files > MAX_FILES_FOR_ADVICE)
		uwc_text_printf(text, "  and the like for %zu more\n",
				files - MAX_FILES_FOR_ADVICE);
	return count;
}

void jit_notes_say(const struct jit_notes *notes, bool is_live, struct uwc_text *text)
{
	size_t count = notes->all.count;

	if (count)
		qsort(notes->all.items, count, sizeof(struct jit_note), compare_notes);
	for (size_t i = 0; i < count;)
		i += say_group(notes->all.items + i, count - i, text);
	/* A live recording is of this machine, and the recorder looks into containers itself. */
	if (notes->has_missing_file && !is_live)
		uwc_text_string(text,
				"  a JIT's file from another machine or a container goes beside "
				"the recording, under the name that was sought\n");
}

void jit_notes_free(struct jit_notes *notes)
{
	for (size_t i = 0; i < notes->all.count; i++)
		free(notes->all.items[i].problem);
	free(notes->all.items);
}
