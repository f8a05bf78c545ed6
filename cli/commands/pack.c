/* SPDX-License-Identifier: MIT */
/* unwcore pack: replays a recording, and keeps it in a folder with all that the replay has used. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/interner.h"
#include "base/path.h"
#include "cli/commands/commands.h"
#include "cli/open.h"
#include "cli/pack/folder.h"
#include "cli/pack/packer.h"
#include "cli/pack/recording.h"
#include "cli/run.h"
#include "find/pack.h"
#include "input/perfdata/reader.h"
#include "store/jit.h"

#define MAX_LISTED_NAMES 8

struct packing {
	struct options options; /* of the replays */
	struct packer packer;
	unwcore_store *store; /* of the current replay */
	bool has_recording;
	bool is_core_dump;
	atomic_bool has_dumps;
	atomic_bool may_be_skewed;
	/* The paths of the modules that the samples need, but that lack these files. */
	struct uwc_interner without_binary;
	struct uwc_interner without_debug_file;
};

static void begin_recording(struct command_run *run, unwcore_reader *reader)
{
	struct packing *packing = run->state;
	struct uwc_text path = { 0 };

	packing->store = reader->store;
	packing->is_core_dump = reader->core;
	/* Only now is it known to be a recording. */
	if (!packing->has_recording)
		pack_recording(&packing->packer, recording_path(run->recording, &path),
			       reader->recording.is_directory);
	packing->has_recording = true;
	uwc_text_free(&path);
}

/* A replay names frames only for a format that describes them, and naming opens debug files. */
static void describe_nothing(void *context, const struct uwc_frame_location *location,
			     const struct unwcore_name *names, size_t count, struct uwc_text *text)
{
	(void)context;
	(void)location;
	(void)names;
	(void)count;
	(void)text;
}

static void inspect(void *run, unwcore_worker *worker, const struct uwc_replay_sample *sample,
		    const struct unwcore_sample *raw)
{
	struct packing *packing = ((struct command_run *)run)->state;

	(void)worker;
	if (raw->stack_size)
		packing->has_dumps = true;
	if (raw->skew != UNWCORE_SKEW_NONE || sample->event->precise_ip)
		packing->may_be_skewed = true;
}

static void note_lack(struct uwc_interner *paths, const char *path)
{
	uwc_intern(paths, path, strlen(path));
	must_allocate(!paths->out_of_memory);
}

static bool fetch(unwcore_module *module, uint32_t role)
{
	int error = unwcore_module_fetch(module, role, NULL);

	must_allocate(error != UNWCORE_E_NO_MEMORY);
	return !error;
}

/*
 * Other options and later versions may look at code that this replay has not. So every mapped
 * binary is packed, and the debug file of each one that was opened at all.
 */
static void complete_module(void *context, unwcore_module *module)
{
	struct packing *packing = context;
	struct unwcore_module_state state = { .size = sizeof(state) };
	struct uwc_account account = { 0 };

	must(unwcore_module_get_state(module, &state));
	if (state.kind == UNWCORE_MODULE_JIT && uwc_module_identity(module)->id.pid)
		uwc_module_jit_status(&account, module);
	must_allocate(!account.out_of_memory);
	if (state.kind != UNWCORE_MODULE_FILE && state.kind != UNWCORE_MODULE_VDSO)
		return;

	bool has_binary = fetch(module, UNWCORE_ROLE_BINARY);

	if (state.binary == UNWCORE_STATE_UNSOUGHT)
		return;

	bool has_debug_file = fetch(module, UNWCORE_ROLE_DEBUG);

	if (!has_binary)
		note_lack(&packing->without_binary, state.path);
	else if (!has_debug_file && state.kind == UNWCORE_MODULE_FILE)
		note_lack(&packing->without_debug_file, state.path);
}

static void end(struct command_run *run)
{
	struct packing *packing = run->state;
	bool was_quiet = packing->options.quiet;

	/* A file that no sample needs is not worth a warning. */
	packing->options.quiet = true;
	must(unwcore_store_list_modules(packing->store, complete_module, packing));
	packing->options.quiet = was_quiet;
}

/* It asks for lines and fields, so that it opens every file that any other format would. */
static const struct format pack_format = {
	.has_lines = true,
	.has_fields = true,
	.begin_recording = begin_recording,
	.inspect = inspect,
	.describe = describe_nothing,
	.end = end,
};

static enum status observe_replay(struct packing *packing)
{
	struct uwc_observer observer = { packer_note, &packing->packer };
	struct command_run run = { .options = &packing->options,
				   .format = &pack_format,
				   .state = packing,
				   .is_repeat = packing->options.force_skew,
				   .observer = &observer };

	return run_recordings(&run);
}

/* Each case of --skew can lead to other frames, and so to other files. */
static void observe_skews(struct packing *packing)
{
	struct options *options = &packing->options;

	options->quiet = options->force_skew = true;
	options->verbose = false;
	for (options->skew = UNWCORE_SKEW_NONE; options->skew <= UNWCORE_SKEW_LATE;
	     options->skew++) {
		if (!strcmp(options_recording(options), "-"))
			lseek(STDIN_FILENO, 0, SEEK_SET);
		observe_replay(packing);
	}
}

static void write_size(struct uwc_text *text, uint64_t bytes)
{
	if (bytes < 1 << 20)
		uwc_text_printf(text, "%" PRIu64 " KiB", (bytes + 1023) >> 10);
	else
		uwc_text_printf(text, "%.1f MiB", (double)bytes / (1 << 20));
}

static void write_contents(const struct packing *packing, struct uwc_text *text)
{
	static const char *const kinds[UWC_TOPICS][2] = {
		[UWC_TOPIC_BINARY] = { "binary", "binaries" },
		[UWC_TOPIC_SAVED_BINARY] = { "saved binary", "saved binaries" },
		[UWC_TOPIC_PROGRAM] = { "program", "programs" },
		[UWC_TOPIC_DEBUG] = { "debug file", "debug files" },
		[UWC_TOPIC_DWZ] = { "dwz file", "dwz files" },
		[UWC_TOPIC_DWP] = { ".dwp file", ".dwp files" },
		[UWC_TOPIC_DWO] = { ".dwo file", ".dwo files" },
		[UWC_TOPIC_VDSO] = { "vdso", "vdsos" },
		[UWC_TOPIC_KERNEL_IMAGE] = { "kernel image or module",
					     "kernel images and modules" },
		[UWC_TOPIC_KALLSYMS] = { "kallsyms", "kallsyms" },
		[UWC_TOPIC_PERF_MAP] = { "perf map", "perf maps" },
		[UWC_TOPIC_JITDUMP] = { "jitdump", "jitdumps" },
		[UWC_TOPIC_CACHE] = { "cache entry", "cache entries" },
	};
	const struct pack_totals *totals = &packing->packer.totals;
	uint64_t bytes = 0;

	for (size_t topic = 0; topic < UWC_TOPICS; topic++)
		bytes += totals->bytes[topic];
	write_size(text, bytes);
	uwc_text_string(text, "\n  the recording, ");
	write_size(text, totals->bytes[UWC_TOPIC_RECORDING]);
	for (size_t topic = 0; topic < UWC_TOPICS; topic++) {
		if (!totals->files[topic] || topic == UWC_TOPIC_RECORDING)
			continue;
		uwc_text_printf(text, "\n  %" PRIu64 " %s, ", totals->files[topic],
				kinds[topic][totals->files[topic] > 1]);
		write_size(text, totals->bytes[topic]);
	}
	uwc_text_char(text, '\n');
}

static void write_lacks(struct uwc_text *text, const char *heading,
			const struct uwc_interner *paths)
{
	size_t count = paths->strings.count;

	for (size_t i = 0; i < UWC_MIN(count, MAX_LISTED_NAMES); i++) {
		uwc_text_string(text, i ? ", " : heading);
		uwc_text_escaped(text, uwc_base_name(paths->strings.items[i]->bytes));
	}
	if (count > MAX_LISTED_NAMES)
		uwc_text_printf(text, " and %zu more, which " UWC_PACK_MANIFEST " lists",
				count - MAX_LISTED_NAMES);
	if (count)
		uwc_text_char(text, '\n');
}

static void report(const struct packing *packing, const char *folder)
{
	struct uwc_text text = { 0 };

	uwc_text_string(&text, "unwcore: packed ");
	uwc_text_escaped(&text, folder);
	uwc_text_string(&text, ", ");
	write_contents(packing, &text);
	write_lacks(&text, "  not found: ", &packing->without_binary);
	write_lacks(&text, "  no debug information was found for ", &packing->without_debug_file);
	if (packing->packer.totals.files[UWC_TOPIC_KALLSYMS])
		uwc_text_string(&text,
				"  kallsyms shows where the kernel lies in memory, until its "
				"next boot\n");
	fputs(must_string(&text), stderr);
	uwc_text_free(&text);
	if (packing->is_core_dump)
		complain("the pack holds a process's stack contents and other memory, which can "
			 "include passwords and keys");
	else if (packing->has_dumps)
		complain("the pack holds stack contents, which can include passwords and keys; "
			 "'unwcore replay -o FILE.data' writes a recording without them");
}

static enum status run_pack(const struct options *options)
{
	struct packing packing = { .options = *options, .packer.lock = PTHREAD_MUTEX_INITIALIZER };
	const char *recording = options_recording(options);
	char dash[] = "-", *standard_input = dash;

	if (!options->output)
		fail_usage("pack needs -o DIR, the folder to make");
	pack_folder_begin(options->output);
	packing.options.output = NULL;
	if (is_stream(recording)) {
		pack_stream(&packing.packer, recording);
		packing.has_recording = true;
		packing.options.operands = &standard_input;
		packing.options.operand_count = 1;
	}

	enum status status = observe_replay(&packing);

	if (packing.may_be_skewed)
		observe_skews(&packing);
	packer_finish(&packing.packer);
	pack_folder_end();
	if (!options->quiet)
		report(&packing, options->output);
	uwc_interner_free(&packing.without_binary);
	uwc_interner_free(&packing.without_debug_file);
	return status;
}

const struct command pack_command = {
	.name = "pack",
	.summary = "gather a recording with all that its replay needs",
	.operands = "-o DIR [FILE|DIR|-]",
	.about =
		"Copies a recording, by default perf.data, into the new folder DIR, with its\n"
		"binaries, debug files, kernel symbols and JIT files. Every command then takes\n"
		"DIR as a recording, and gives the same results on a machine without those files.\n",
	.examples = "  unwcore pack -o slow-start perf.data\n"
		    "  unwcore pack -o board --sysroot rootfs board.data\n"
		    "  unwcore replay -o flame.svg slow-start\n",
	.groups = OPTIONS_PACK | OPTIONS_FILES | OPTIONS_CACHE | OPTIONS_CORE,
	.run = run_pack,
};
