/* SPDX-License-Identifier: MIT */
/*
 * The search for a skewed sample's chain: what its parts share.
 *
 * A reading is one account of the innermost frames, up to a caller whose return address is in the
 * dump. Its weight is the chance of the path that it needs, times a gain for each word of the dump
 * that it explains: how much likelier that word is as a live return address than as a leftover.
 */
#pragma once

#include "code/sites.h"
#include "skew/notes.h"
#include "skew/paths.h"

#define UWC_GAIN_CERTAIN 1000.0F /* a call that leads to the callee, or that a path has made */
#define UWC_GAIN_INDIRECT 60.0F	 /* an indirect call, and a callee whose address is taken */
#define UWC_GAIN_UNSEEN 10.0F	 /* code that is not at hand */
#define UWC_GAIN_REMOTE 4.0F	 /* a call to a function that ends, not soon, in an indirect jump */
#define UWC_GAIN_UNLIKELY 0.5F	 /* an indirect call, and any other callee */

/* The weight of a return to a caller that nothing in the sample names. */
#define UWC_UNNAMED_CALLER 10.0F

enum {
	UWC_MAX_OWN_FRAMES = 6,
	UWC_MAX_READINGS = 64,
	UWC_MAX_JOINTS = 128,
	UWC_MAX_ANCHORS = 24,
	UWC_LINK_RIVALS = 4,
	UWC_FILTER_BITS = 12,
	UWC_MAX_SITES = 4096, /* of one function, or of calls to one from one module */
};

/* How hard to look. Each pass starts afresh, and is made only if the one before leaves doubt. */
struct uwc_pass {
	uint32_t words;		     /* of the dump that are searched */
	uint32_t budget;	     /* of call sites that are tried */
	uint32_t max_sites;	     /* a callee with more is followed through one return only */
	uint32_t escaping_functions; /* named ones, in which calls that go on by a jump are tried */
	float least_weight;	     /* of a return that is followed */
	bool all_callers; /* try every direct call site, not only those that the dump points to */
};

/* A return address in the dump, or the interrupt's own pc. */
struct uwc_anchor {
	uint64_t sp; /* of its frame */
	struct uwc_spot spot;
	struct uwc_regs regs; /* only where the pc of the interrupt is known */
};

/* A frame that is in the dump, from which plain unwinding can go on. */
struct uwc_joint {
	struct uwc_state state;
	struct uwc_spot spot;
	bool stepped;
	/* Once stepped: */
	uint64_t cfa;
	struct uwc_joint *caller; /* NULL where the chain ends */
	float gain;		  /* of that link, or of that end */
};

struct uwc_skew_reading {
	double weight;
	double evidence; /* without the gain of a call made since, which may skip live frames */
	double score;	 /* once ranked: with the gains of the frames beyond, as a share of all */
	uint64_t functions;	 /* once ranked: a hash of the chain's functions */
	struct uwc_joint *joint; /* NULL if it is beyond the dump */
	float gain;		 /* of the joint's return address */
	uint16_t method;	 /* by which the joint was found */
	uint16_t count;
	unsigned steps;
	struct unwcore_frame frames[UWC_MAX_OWN_FRAMES];
};

/* A return address and a function. */
struct uwc_link {
	struct uwc_stash_key key;
	uint8_t verdict; /* enum uwc_verdict */
	bool has_rivalry;
	/* The mass of returning from that function to another site, and getting to this call. */
	struct uwc_mass rivalry;
	/* The first few of those sites. */
	uint32_t rival_count;
	struct {
		int32_t offset; /* from the return address */
		float prior;
	} rivals[UWC_LINK_RIVALS];
};

/* What is remembered of a sampled instruction. */
struct uwc_first_step {
	struct uwc_stash_key key;
	struct uwc_fixup fixup;	 /* its length is 0 if the instruction is not at hand */
	struct uwc_shape shape;	 /* after it */
	struct uwc_mass returns; /* of its frame, once `has_returns` */
	bool has_returns;
	/* The last caller that left no doubt, whatever its own callers were. */
	unwcore_module *sure_module;
	uint64_t sure_vaddr;
};

struct uwc_search {
	struct uwc_stash *stash;
	struct uwc_explorer *explorer;
	struct uwc_walk *walk;
	const struct uwc_regs *sampled;
	struct uwc_spot leaf;
	struct uwc_first_step *first;
	uint64_t skid_ip; /* the pc that belongs to the sampled registers, or 0 */
	const struct uwc_pass *pass;
	uint32_t budget;
	double least_weight;
	double unexplored;  /* the weight of the heaviest return to a site that was not tried */
	unsigned steps;	    /* the fewest instructions that the reading in progress needs */
	bool is_in_call;    /* the last frame has made a call since */
	bool is_among_many; /* the last site is one of so many that only named callers are tried */
	double return_weight; /* of the leaf having returned to a caller that cannot be named */
	uint64_t return_cfa;
	bool is_narrow; /* only the functions of one strong reading are named */

	/* The frames of the reading in progress, and each one's size if it is known. */
	size_t depth;
	struct unwcore_frame frames[UWC_MAX_OWN_FRAMES];
	int32_t sizes[UWC_MAX_OWN_FRAMES];

	/* What the top of the dump holds. Each is worked out on first use. */
	bool has_filter;
	bool has_anchors;
	bool has_named;
	uint64_t filter[(1 << UWC_FILTER_BITS) / 64];
	size_t anchor_count;
	struct uwc_anchor anchors[UWC_MAX_ANCHORS];
	size_t named_count;
	struct uwc_spot named[2 * UWC_MAX_ANCHORS];

	size_t joint_count;
	struct uwc_joint joints[UWC_MAX_JOINTS];
	size_t reading_count;
	struct uwc_skew_reading readings[UWC_MAX_READINGS];
	struct uwc_site calls[UWC_MAX_SITES];
	struct uwc_link spare_link; /* for when memory is out */
};

/* The run-time address of a vaddr in the module of `in`. */
static inline uint64_t uwc_spot_addr(const struct uwc_spot *in, uint64_t vaddr)
{
	return in->addr - in->place.vaddr + vaddr;
}

static inline uint64_t uwc_joint_sp(const struct uwc_search *search, const struct uwc_joint *joint)
{
	return joint->state.regs.value[search->walk->arch->sp];
}

static inline bool uwc_same_function(const struct uwc_spot *a, const struct uwc_spot *b)
{
	return a->place.module == b->place.module &&
	       (a->function ? a->function == b->function : a->addr == b->addr);
}

static inline const struct uwc_paths *uwc_search_paths(struct uwc_search *search,
						       const struct uwc_spot *from, unsigned flags)
{
	return uwc_paths_from(search->explorer, search->walk->code, &from->place, from->rule,
			      flags);
}

/* Adds a frame to the reading in progress. Take it off again by decrementing the depth. */
static inline void uwc_search_push(struct uwc_search *search, const struct uwc_spot *spot,
				   uint16_t method)
{
	search->sizes[search->depth] = uwc_shape_of_rule(&spot->place, spot->rule).depth;
	search->frames[search->depth++] = uwc_spot_frame(spot, method);
}

/* Whether a CFA that is above the dump can be true: no frame is larger than a default stack. */
static inline bool uwc_may_be_beyond(const struct uwc_search *search, uint64_t cfa)
{
	return !(search->walk->sample->flags & UNWCORE_SAMPLE_WHOLE_STACK) &&
	       cfa - search->walk->stack.start < UINT64_C(8) << 20;
}

/* ---- dump.c ---- */

/* The sp of the next frame above `sp` to which `return_address` may lead back, or 0. */
uint64_t uwc_dump_find(struct uwc_search *search, uint64_t return_address, uint64_t sp);
/* The registers, but for the pc, that the frame at `sp` has when its unknown callee returns. */
void uwc_dump_resume(struct uwc_search *search, uint64_t sp, struct uwc_regs *regs);
/* Each fills its array of the search, and returns the count. */
size_t uwc_dump_anchors(struct uwc_search *search);
/* The functions that hold the anchors, and those that they call. */
size_t uwc_dump_named(struct uwc_search *search);

/* Names only the functions of a reading's first frames. */
void uwc_dump_narrow(struct uwc_search *search, const struct uwc_skew_reading *reading);

/* ---- links.c ---- */

/* Looks a word of the dump up. False if it cannot be a return address. */
bool uwc_link_find(struct uwc_search *search, uint64_t word, struct uwc_spot *site);
/* The function that the call before `vaddr`, in the module of `in`, goes to. */
bool uwc_link_callee(struct uwc_search *search, const struct uwc_spot *in, uint64_t vaddr,
		     struct uwc_spot *entry);
/* A place that stands for the spot's whole function, or else the spot's own. */
struct uwc_place uwc_link_entry(struct uwc_search *search, const struct uwc_spot *spot);
bool uwc_link_address_taken(struct uwc_search *search, const struct uwc_spot *function);
struct uwc_link *uwc_link_between(struct uwc_search *search, const struct uwc_spot *caller,
				  const struct uwc_spot *callee);
/* The gain of a return address as the caller of `callee`; 0 if it cannot be. */
float uwc_link_gain(struct uwc_search *search, const struct uwc_spot *caller,
		    const struct uwc_spot *callee);
float uwc_link_gain_at(struct uwc_search *search, uint64_t word, const struct uwc_spot *callee);

/* ---- sites.c ---- */

/* Whether a function is called directly from many places in its own module. */
bool uwc_sites_are_many(struct uwc_search *search, const struct uwc_spot *callee);

struct uwc_candidate {
	struct uwc_spot site;
	float prior;
	bool is_one_of_many; /* by the pass's `max_sites` */
};

typedef void uwc_site_visitor(struct uwc_search *search, const struct uwc_candidate *candidate,
			      const void *context);

/*
 * Visits the call sites to which `callee` may return, as far as the pass and its budget go.
 * `weight` is that of the reading up to the return.
 */
void uwc_sites_visit(struct uwc_search *search, const struct uwc_spot *callee, double weight,
		     uwc_site_visitor *visitor, const void *context);
/* The same for the sites from which a call can soon follow that returns to `near`. */
void uwc_sites_visit_near(struct uwc_search *search, const struct uwc_spot *callee,
			  const struct uwc_spot *near, double weight, uwc_site_visitor *visitor,
			  const void *context);

/* ---- readings.c ---- */

/*
 * Ends the reading in progress with a caller that has these registers, and this method. NULL
 * means that the last frame, which has this CFA, is beyond the dump.
 */
void uwc_reading_add(struct uwc_search *search, uint64_t cfa, const struct uwc_state *caller,
		     double weight, float gain);
/* Scores the readings. Returns the best, or NULL if none checks out; *evidence is its weight. */
const struct uwc_skew_reading *uwc_readings_rank(struct uwc_search *search, double *evidence);

/* ---- emit.c ---- */

/* Appends the best reading's chain, then its rivals. Returns how many frames those take. */
size_t uwc_readings_emit(struct uwc_search *search, const struct uwc_skew_reading *best,
			 struct uwc_chain *chain);

/* ---- after.c: the registers are one instruction late, and the dump a few more ---- */

/* Appends the chain if the dump leaves no doubt of it. Otherwise changes nothing. */
bool uwc_after_quickly(struct uwc_search *search, struct uwc_chain *chain);
void uwc_after_search(struct uwc_search *search);

/* ---- late.c: registers and dump are an unknown number of instructions late ---- */

void uwc_late_search(struct uwc_search *search, float prior);

/* ---- skid.c ---- */

/* The fewest instructions to `addr`, in the same frame or a callee, or UNWCORE_SKID_UNKNOWN. */
uint32_t uwc_skid_within(struct uwc_search *search, const struct uwc_spot *from, uint64_t addr);
/* The same from the leaf, by way of returns to the frames of its chain. */
uint32_t uwc_skid_along(struct uwc_search *search, const struct unwcore_frame *frames, size_t count,
			uint64_t addr);
