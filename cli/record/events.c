/* SPDX-License-Identifier: MIT */
/*
 * Finds out what the machine permits by opening events on the recorder itself, the best first.
 * They are opened for one CPU at a time, so on a hybrid machine the kernel picks each core's PMU.
 */
#include "cli/record/events.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "arch/arch.h"
#include "cli/perf_limits.h"
#include "input/perfdata/constants.h"

/* What is assumed of an event that is sampled each time, as a switch or a tracepoint is. */
#define BUSY_RATE 20000
#define LONGEST_CHAIN 512
/* Of a sample, apart from its chain and its dump: fixed fields, contexts and registers. */
#define MAX_OTHER_WORDS 96

/* A way to open the main event. */
struct attempt {
	const struct event_spec *spec;
	unsigned precise_ip;
	bool has_kernel;
};

struct machine {
	const int_list *cpus;
	const struct uwc_arch *arch;   /* or NULL, if we cannot unwind its code */
	struct perf_event_attr common; /* what every event asks for */
	bool permits_kernel;
};

static bool opens_on(const struct perf_event_attr *attr, int cpu)
{
	int fd = open_perf_event(attr, 0, cpu);

	return fd >= 0 && !close(fd);
}

static bool opens(const struct machine *machine, const struct perf_event_attr *attr)
{
	for (size_t i = 0; i < machine->cpus->count; i++)
		if (!opens_on(attr, machine->cpus->items[i]))
			return false;
	return true;
}

/* Replaces *attr with `better`, unless the kernel is too old for that or the CPU lacks it. */
static bool improve(const struct machine *machine, struct perf_event_attr *attr,
		    struct perf_event_attr better)
{
	bool is_possible = opens_on(&better, machine->cpus->items[0]);

	if (is_possible)
		*attr = better;
	return is_possible;
}

static struct machine examine_machine(const int_list *cpus, bool has_several_events)
{
	struct utsname names = { 0 };

	uname(&names);

	struct machine machine = {
		.cpus = cpus,
		.arch = uwc_arch_by_machine(names.machine),
		.common = { .type = PERF_TYPE_SOFTWARE,
			    .config = PERF_COUNT_SW_DUMMY,
			    .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
					   (has_several_events ? PERF_SAMPLE_IDENTIFIER : 0),
			    .disabled = 1,
			    .inherit = 1,
			    .exclude_kernel = 1,
			    .exclude_hv = 1,
			    .sample_id_all = 1,
			    /* JIT compilers stamp their code with this clock. */
			    .use_clockid = 1,
			    .clockid = CLOCK_MONOTONIC },
	};
	struct perf_event_attr counting_losses = machine.common, in_kernel = machine.common;

	if (!opens(&machine, &machine.common))
		fail_for_want_of_perf_events(errno);
	counting_losses.read_format = UWC_READ_LOST;
	improve(&machine, &machine.common, counting_losses);
	in_kernel.exclude_kernel = 0;
	machine.permits_kernel = opens_on(&in_kernel, cpus->items[0]);
	return machine;
}

/* The bits of perf's mask for all the registers that we unwind with, or for just one. */
static uint64_t register_mask(const struct uwc_arch *arch, bool only_sp)
{
	uint64_t mask = 0;

	for (unsigned reg = 0; reg < arch->perf_reg_count; reg++)
		if (only_sp ? arch->from_perf[reg] == arch->sp : arch->from_perf[reg] != UWC_NO_REG)
			mask |= UWC_BIT(reg);
	return mask;
}

/*
 * Asking for any of the interrupt's registers makes the kernel take all registers from the PEBS
 * record, one instruction after the ip, and not from the interrupt itself, which is later still.
 * It does not count those when it fits the dump into the record, so room is left for them here.
 */
static void ask_for_least_skew(const struct uwc_arch *arch, struct perf_event_attr *attr)
{
	attr->sample_type |= PERF_SAMPLE_REGS_INTR;
	attr->sample_regs_intr = register_mask(arch, true);
	attr->sample_stack_user -= (attr->sample_max_stack + MAX_OTHER_WORDS) * UWC_WORD;
}

/* Unlike perf, this leaves exclude_callchain_user clear, to get the kernel's user chain too. */
static struct perf_event_attr sampling_attr(const struct machine *machine, struct attempt attempt)
{
	const struct event_spec *spec = attempt.spec;
	struct perf_event_attr attr = machine->common;

	attr.type = spec->type;
	attr.config = spec->config[0];
	attr.config1 = spec->config[1];
	attr.config2 = spec->config[2];
	attr.precise_ip = attempt.precise_ip;
	attr.exclude_user = spec->wants_kernel && !spec->wants_user;
	attr.exclude_kernel = attr.exclude_callchain_kernel = !attempt.has_kernel;
	attr.exclude_hv = attr.exclude_user || attr.exclude_kernel;
	attr.exclude_guest = 1;
	attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN;
	if (spec->type == PERF_TYPE_TRACEPOINT)
		attr.sample_type |= PERF_SAMPLE_RAW;
	attr.sample_max_stack = (uint16_t)UWC_MIN(
		kernel_setting("perf_event_max_stack", DEFAULT_MAX_STACK), LONGEST_CHAIN);
	if (!machine->arch)
		return attr;
	attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attr.sample_regs_user = register_mask(machine->arch, false);
	attr.sample_stack_user = MAX_DUMP_BYTES;
	if (attempt.precise_ip && machine->arch->has_precise_skew)
		ask_for_least_skew(machine->arch, &attr);
	return attr;
}

static void name_event(struct chosen_event *event)
{
	const struct event_spec *spec = &event->spec;
	const struct perf_event_attr *attr = &event->attr;
	const char *mode = attr->exclude_kernel ? "u" : attr->exclude_user ? "k" : "";
	bool needs_colon = (*mode || attr->precise_ip) && !strchr(spec->name, '/');

	snprintf(event->name, sizeof(event->name), "%s%s%s%.*s", spec->name, needs_colon ? ":" : "",
		 mode, (int)attr->precise_ip, "ppp");
}

/* A rate of 0 samples every occurrence. If the result is false, errno has the reason. */
static bool try_event(const struct machine *machine, struct attempt attempt, uint64_t rate,
		      struct chosen_event *event)
{
	struct perf_event_attr *attr = &event->attr;

	*attr = sampling_attr(machine, attempt);
	attr->freq = rate > 0;
	attr->sample_period = rate ? rate : 1;
	event->rate = rate ? rate : BUSY_RATE;
	/* Some PMUs have to leave guests out, and others cannot. */
	if (!opens(machine, attr)) {
		attr->exclude_guest = 0;
		if (!opens(machine, attr))
			return false;
	}
	if (machine->arch && machine->arch->has_vg) {
		struct perf_event_attr with_vg = *attr;

		with_vg.sample_regs_user |= UWC_BIT(UWC_REG_VG);
		improve(machine, attr, with_vg);
	}
	event->spec = *attempt.spec;
	name_event(event);
	return true;
}

/*
 * The best precision is taken only where its skew can be repaired. A precise_ip of 1 has the skew
 * without the exact ip, and so is passed over.
 */
static bool try_spec(const struct machine *machine, const struct event_spec *spec, uint64_t rate,
		     struct chosen_event *event)
{
	const struct uwc_arch *arch = machine->arch;
	bool may_be_precise = spec->precise_ip < 0 && spec->type != PERF_TYPE_SOFTWARE && arch &&
			      arch->has_precise_skew && !arch->has_partial_decoder;
	struct attempt attempt = {
		.spec = spec,
		.has_kernel = spec->wants_kernel || (!spec->wants_user && machine->permits_kernel),
	};

	for (attempt.precise_ip = 3; may_be_precise && attempt.precise_ip > 1; attempt.precise_ip--)
		if (try_event(machine, attempt, rate, event))
			return true;
	attempt.precise_ip = (unsigned)UWC_MAX(spec->precise_ip, 0);
	return try_event(machine, attempt, rate, event);
}

static uint64_t choose_frequency(const char *text)
{
	uint64_t most = (uint64_t)kernel_setting("perf_event_max_sample_rate", DEFAULT_FREQUENCY);
	uint64_t wanted =
		text ? option_number("-F", text, 1, INT32_MAX) : UWC_MIN(DEFAULT_FREQUENCY, most);

	if (wanted > most)
		fail("-F %s: kernel.perf_event_max_sample_rate is %" PRIu64 "; ask for less, or "
		     "raise it with 'sudo sysctl kernel.perf_event_max_sample_rate=%" PRIu64 "'",
		     text, most, wanted);
	return wanted;
}

/* These happen only inside the kernel, so that they would never be sampled without it. */
static bool needs_kernel(const struct event_spec *spec)
{
	return spec->wants_kernel || spec->type == PERF_TYPE_TRACEPOINT ||
	       (spec->type == PERF_TYPE_SOFTWARE &&
		(spec->config[0] == PERF_COUNT_SW_CONTEXT_SWITCHES ||
		 spec->config[0] == PERF_COUNT_SW_CPU_MIGRATIONS));
}

static _Noreturn void refuse_event(const char *text, const struct event_spec *spec, int error)
{
	if (error == ENOENT || error == ENODEV)
		fail("cannot record %s: this machine lacks that event; virtual machines often have "
		     "no PMU, and -e cpu-clock needs none",
		     text);
	if (error == EPERM || error == EACCES)
		fail("cannot record %s: that event takes root, or the capability PERFMON", text);
	if (error == EOPNOTSUPP || error == EINVAL)
		fail("cannot record %s: this machine cannot sample that event%s", text,
		     spec->precise_ip > 0
			     ? " so precisely; the modifier P takes the best that it can"
			     : "");
	fail("cannot record %s: perf_event_open: %s", text, strerror(error));
}

static void choose_main_event(const struct machine *machine, const struct options *options,
			      struct chosen_events *events)
{
	struct chosen_event *event = &events->by_role[EVENT_MAIN];
	const char *text = options->event ? options->event : "cpu-clock";
	struct event_spec spec = parse_event(text), cycles = parse_event("cycles:P");
	bool takes_each = spec.type == PERF_TYPE_TRACEPOINT && !options->frequency;
	uint64_t rate = takes_each ? 0 : choose_frequency(options->frequency);

	if (needs_kernel(&spec) && !machine->permits_kernel)
		fail("cannot record %s: it happens in the kernel, and kernel.perf_event_paranoid is "
		     "%ld; lower it with 'sudo sysctl kernel.perf_event_paranoid=1'",
		     text, kernel_setting("perf_event_paranoid", 0));
	events->is_kernel_denied = !machine->permits_kernel && !spec.wants_user;
	/* A clock is the better measure of time beside waits. */
	if (!options->event && !options->wall && try_spec(machine, &cycles, rate, event))
		return;
	if (!try_spec(machine, &spec, rate, event))
		refuse_event(text, &spec, errno);
}

static struct perf_event_attr side_band_attr(const struct machine *machine)
{
	struct perf_event_attr attr = machine->common;

	attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = 1;

	struct perf_event_attr with_ids = attr;

	with_ids.build_id = 1;
	improve(machine, &attr, with_ids);
	return attr;
}

void choose_events(const struct options *options, const int_list *cpus,
		   struct chosen_events *events)
{
	struct machine machine = examine_machine(cpus, options->wall);
	struct perf_event_attr *main_attr = &events->by_role[EVENT_MAIN].attr;

	*events = (struct chosen_events){ .count = EVENT_SWITCHES };
	events->by_role[EVENT_SIDE_BAND].attr = side_band_attr(&machine);
	choose_main_event(&machine, options, events);
	/* Data mappings show where stacks end. They are many, and should not each wake us. */
	main_attr->mmap_data = main_attr->mmap2 = 1;
	main_attr->context_switch = options->wall;
	if (options->wall && machine.permits_kernel) {
		struct event_spec switches = parse_event("context-switches");

		if (!try_spec(&machine, &switches, 0, &events->by_role[events->count++]))
			refuse_event(switches.name, &switches, errno);
	}
}
