/* SPDX-License-Identifier: MIT */
/* The state of the search for one sample's chain. docs/skew.md explains the search. */
#pragma once

#include "base/array.h"
#include "code/call_sites.h"
#include "skew/call_match.h"
#include "skew/skid_paths.h"
#include "skew/weights.h"

#define UWC_MAX_INNER_FRAMES 7
#define UWC_MAX_CANDIDATES 48
#define UWC_MAX_LIVE_FRAMES 96
#define UWC_MAX_RETURNED_FRAMES 48
#define UWC_MAX_TRIED_SITES 96
#define UWC_MAX_RETURN_ADDRESSES 12
/* Beyond this much work for one sample, no more call sites are tried. */
#define UWC_MAX_WORK 12000

/* A frame whose return address is in the dump. Candidates share these. */
struct uwc_live_frame {
	struct uwc_frame_state state;
	struct uwc_callee at;
	/* The rest is set by uwc_live_caller(). */
	bool is_stepped;
	uint64_t cfa;
	struct uwc_live_frame *caller; /* NULL at the end of the chain */
	enum uwc_call_match match; /* from that caller; UNKNOWN at a true end, NONE at another */
};

/*
 * The leaf, and the callers that it is supposed to have returned to between the sample and the
 * interrupt. Paths are followed from the last of them, which is still on the stack.
 */
struct uwc_inner_frames {
	size_t count;
	struct unwcore_frame frames[UWC_MAX_INNER_FRAMES];
	uwc_score score; /* of the priors and of the words explained so far */
	/* The scores of the words in these frames' return slots: their sum, and the lowest. */
	uwc_score slots_score, weakest_slot_score;
	unsigned steps; /* the fewest instructions that lead to the last frame */
	struct uwc_callee last;
};

/* One possible chain for the sample: inner frames, and then the callers that the dump gives. */
struct uwc_candidate {
	struct uwc_inner_frames inner;
	struct uwc_live_frame *caller; /* NULL if it lies beyond the dump */
	enum uwc_call_match match;     /* from that caller */
	uint16_t method;	       /* that gave the caller */
	bool is_scanned;	       /* no path says where the caller's return address lies */
	bool has_steps;		       /* inner.steps counts all the way to an endpoint */
	bool reaches_skid_ip;
	/* Set by uwc_candidates_rank(). */
	uwc_score score;
	uint64_t functions;   /* a hash, equal for chains that differ only in their call sites */
	uint32_t probability; /* its part of the likelihood of all candidates */
};

/* Where to look for the call that made a returned frame. docs/skew.md describes each. */
enum uwc_site_source {
	UWC_SITES_BEST_CHAIN,
	UWC_SITES_DIRECT,
	UWC_SITES_INDEXED,
	UWC_SITES_POINTERS,
	UWC_SITES_TAIL_CALLS,
	UWC_SITES_CALLEES,
	UWC_SITE_SOURCES
};

struct uwc_skew_search;
struct uwc_returned_frame;

/* Goes on from a call site. `site` has the inner frames of `from`, and then the site's own. */
typedef void uwc_site_visitor(struct uwc_skew_search *search, const struct uwc_returned_frame *from,
			      struct uwc_inner_frames *site);

/* A frame that may have returned, to a caller that is yet to be found. */
struct uwc_returned_frame {
	struct uwc_inner_frames inner;
	struct uwc_skid_distribution skid; /* from the return on */
	uwc_score weight;		   /* inner.score times the probability of the return */
	uwc_score best_chain_gain;
	uwc_score unknown_caller; /* the score of its having gone to a call that is not found */
	int32_t pops;
	uwc_site_visitor *visit;
	struct uwc_frame_state
		caller;		/* its pc is 0, unless the registers are one instruction late */
	uint32_t tried_sources; /* a bit for each */
	size_t tried_count;
	uint64_t tried[UWC_MAX_TRIED_SITES];
};

/* A word of the dump that follows a call; or the interrupt's pc. */
struct uwc_return_address {
	uint64_t addr;
	uint64_t sp; /* once it is popped */
	struct uwc_pc pc;
	struct uwc_regs regs; /* only in the chain of the interrupt's pc */
};

struct uwc_skew_search {
	struct uwc_walk walk; /* the sample's, but it makes no notes */
	struct uwc_regs sampled;
	struct uwc_inner_frames leaf;
	struct uwc_frame_effect instruction; /* the sampled one */
	/* The sample's skid_ip if the dump, or the registers, are taken to be from there; or 0. */
	uint64_t dump_ip, regs_ip;
	size_t work; /* in instructions followed, or what takes as long */
	unsigned attempts;
	enum uwc_index_extent index_extent;

	struct uwc_candidate *best; /* NULL if there is none */
	uwc_score
		evidence; /* its score, which an untried source or case must be expected to beat */
	bool is_ranked;

	size_t scanned_bytes; /* of the dump, for `return_addresses` */
	size_t candidate_count, live_count, returned_count, return_address_count;
	struct uwc_candidate candidates[UWC_MAX_CANDIDATES];
	struct uwc_live_frame live[UWC_MAX_LIVE_FRAMES];
	struct uwc_returned_frame returned[UWC_MAX_RETURNED_FRAMES];
	struct uwc_return_address return_addresses[UWC_MAX_RETURN_ADDRESSES];
};

/* skew.c */

/* The worker's search, set to a sample. NULL if the sampled instruction is not available. */
struct uwc_skew_search *uwc_skew_search_begin(struct uwc_walk *walk,
					      const struct uwc_regs *sampled);
/* The leaf's CFA by its rule and the sampled registers, or 0. */
uint64_t uwc_unrepaired_cfa(const struct uwc_skew_search *search);

/* frame_steps.c: from registers to those of a caller. */

/*
 * Turns the state of a frame into its caller's, whose pc is not checked. Sets *cfa as far as it is
 * known.
 */
enum uwc_step uwc_leave_frame(struct uwc_walk *walk, const struct uwc_address_info *info,
			      struct uwc_frame_state *state, uint64_t *cfa);
/* The registers, other than sp, whose change breaks a rule. It may be NULL. */
uint64_t uwc_rule_bases(const struct uwc_arch *arch, const struct uwc_rule *rule);
/* At the last inner frame. */
struct uwc_path_start uwc_path_start_of(const struct uwc_skew_search *search,
					const struct uwc_inner_frames *inner,
					const struct uwc_skid_distribution *skid);
/* Follows the paths from the last inner frame. `pops` is the bytes that a return to it dropped. */
void uwc_follow_from(struct uwc_skew_search *search, const struct uwc_inner_frames *inner,
		     const struct uwc_skid_distribution *skid, int32_t pops,
		     struct uwc_paths *paths);
/*
 * The same as uwc_leave_frame() for the frame in which paths started, from the state at one of
 * their endpoints. It fails if the calls that are in progress there do not return where they
 * should.
 */
enum uwc_step uwc_leave_from_endpoint(struct uwc_walk *walk, const struct uwc_address_info *start,
				      const struct uwc_paths *paths, struct uwc_stack_change change,
				      struct uwc_frame_state *state, uint64_t *cfa);
/* Whether `fp` can point at the frame record of a frame at or above `sp`. */
bool uwc_is_frame_record(struct uwc_walk *walk, uint64_t fp, uint64_t sp);
/* A frame pointer into the dump below sp is a callee's. This follows it to the caller's own. */
void uwc_pop_frame_records(struct uwc_walk *walk, struct uwc_regs *regs);
/*
 * Mends the frame pointer in registers that have passed through code that could not be followed.
 * Its true value is the given one, or was saved in the dump just below their sp.
 */
void uwc_recover_fp(struct uwc_walk *walk, struct uwc_regs *regs);

/* return_addresses.c */

/* A return address of the dump, lowest first, or NULL after the last. Ask for them in order. */
const struct uwc_return_address *uwc_nth_return_address(struct uwc_skew_search *search,
							size_t index);
/*
 * Finds the next copy of a return address above found->sp, which starts as 0. It looks only at
 * `only_slot`, unless that is 0.
 */
bool uwc_find_return_address(struct uwc_skew_search *search, uint64_t addr, uint64_t only_slot,
			     struct uwc_return_address *found);
/* The state in which a return address of the dump is returned to. */
void uwc_state_after_return(struct uwc_skew_search *search, const struct uwc_return_address *found,
			    struct uwc_frame_state *state);

/*
 * If a function's frame is based on the frame pointer, and that leads to no return address, sets it
 * by the first one in the dump above sp that follows a call of the function.
 */
void uwc_find_fp_by_return_address(struct uwc_skew_search *search,
				   const struct uwc_callee *function, struct uwc_regs *regs);
/*
 * Whether the words from the leaf's return slot up have a return address into its own function. A
 * recursion explains such words at any depth, so they say little about the skid.
 */
bool uwc_dump_shows_recursion(struct uwc_skew_search *search, uint64_t cfa);

/* candidates.c */

/*
 * Adds the candidate in which the last inner frame has this CFA and caller; NULL stands for a
 * caller beyond the dump. Returns NULL if the caller cannot be true, or if there is no room.
 */
struct uwc_candidate *uwc_candidate_add(struct uwc_skew_search *search,
					const struct uwc_inner_frames *inner, uint64_t cfa,
					const struct uwc_frame_state *caller, uwc_score score);
/* Adds a score to that candidate if it exists. */
struct uwc_candidate *uwc_candidate_support(struct uwc_skew_search *search,
					    const struct uwc_inner_frames *inner, uint64_t cfa,
					    uwc_score score);
struct uwc_live_frame *uwc_live_caller(struct uwc_skew_search *search,
				       struct uwc_live_frame *frame);
/* Brings `best`, `evidence` and the candidates' probabilities up to date. */
void uwc_candidates_rank(struct uwc_skew_search *search);

static inline uint64_t uwc_live_sp(const struct uwc_live_frame *frame)
{
	return frame->state.regs.value[frame->at.info.pc.arch->sp];
}

/* returned_frames.c */

/* Notes that paths from the last inner frame return. NULL if none does, or if there is no room. */
struct uwc_returned_frame *uwc_returned_add(struct uwc_skew_search *search,
					    const struct uwc_inner_frames *inner,
					    const struct uwc_paths *paths, uwc_site_visitor *visit);
/* Visits one site, unless it has been. */
void uwc_try_call_site(struct uwc_skew_search *search, struct uwc_returned_frame *from,
		       uint64_t addr, uwc_score score, uint16_t method);
/* Visits the call sites of all returned frames, while a better candidate can be expected. */
void uwc_search_call_sites(struct uwc_skew_search *search);
/* Tries only where the leaf has returned to, if a branch record or a register shows that. */
void uwc_try_known_return(struct uwc_skew_search *search, struct uwc_returned_frame *from);

/* case_late.c and case_after.c add candidates and returned frames, each with a prior. */

/* The registers and the dump are from the interrupt. */
void uwc_search_late(struct uwc_skew_search *search, const struct uwc_skid_distribution *skid,
		     uwc_score prior);
/* Nothing is known of the way from the sampled instruction to the interrupt. */
void uwc_search_without_path(struct uwc_skew_search *search, uwc_score prior);
/* The registers are one instruction late, and only the dump is from the interrupt. */
void uwc_search_after(struct uwc_skew_search *search, uwc_score prior);

/* uwc_leave_frame() for the leaf, in that case. After a return, the caller's pc is 0. */
enum uwc_step uwc_leave_leaf_after(struct uwc_skew_search *search, struct uwc_frame_state *state,
				   uint64_t *cfa);

/* intact_chain.c */

/*
 * If there is no candidate yet, and the leaf's caller is one that no short skid is likely to have
 * falsified, makes that the only one.
 */
bool uwc_try_intact(struct uwc_skew_search *search, const struct uwc_inner_frames *leaf,
		    const struct uwc_frame_state *caller, const struct uwc_skid_distribution *skid);

/* write_chain.c */

/*
 * Writes the best candidate as uwc_skew_repair() does, and marks the frames that more than `doubt`
 * of the likelihood disputes.
 */
bool uwc_write_best(struct uwc_skew_search *search, struct uwc_walk *walk, uwc_score doubt,
		    struct uwc_frame_state *state, struct uwc_chain *chain,
		    struct unwcore_result *result);

/* explain_repair.c */

/* Describes the leaf, which has this CFA or 0, and the candidates for unwcore_explain(). */
void uwc_explain_repair(const struct uwc_skew_search *search, struct uwc_walk *walk, size_t leaf,
			uint64_t cfa);
