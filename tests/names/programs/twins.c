/* SPDX-License-Identifier: MIT */
/*
 * Functions with the same code, for a linker to fold. It is compiled twice, once with
 * -DSECOND_UNIT, as C or as C++. Each line of code names the function that it belongs to. It is
 * never run.
 */
#define INLINED static inline __attribute__((always_inline))
#define KEPT __attribute__((noinline, used))

extern volatile int sink;

#ifndef SECOND_UNIT
INLINED void in_oak(int value)
{
	sink = value * 7; /* in_oak */
}

INLINED void in_elm(int value)
{
	sink = value * 7; /* in_elm */
}

INLINED void in_fir(int value)
{
	sink = value * 7; /* in_fir */
}

KEPT void oak(int value)
{			      /* oak */
	in_oak(value + sink); /* oak */
} /* oak */

KEPT void elm(int value)
{			      /* elm */
	in_elm(value + sink); /* elm */
} /* elm */

static KEPT void fir(int value)
{			      /* fir */
	in_fir(value + sink); /* fir */
} /* fir */
#else
INLINED void in_ash(int value)
{
	sink = value * 7; /* in_ash */
}

KEPT void ash(int value)
{			      /* ash */
	in_ash(value + sink); /* ash */
} /* ash */
#endif
