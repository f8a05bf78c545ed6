/* SPDX-License-Identifier: MIT */
/* Demangling: ordinary names, and names that are made to take for ever. */
#include <pthread.h>

#include "names/demangle.h"
#include "tests/support/check.h"

static char name[100000];

static const char *shown(const char *mangled)
{
	static char text[UWC_MAX_DEMANGLED];

	return uwc_demangle(mangled, strlen(mangled), text) ? text : mangled;
}

static void add(const char *text)
{
	size_t length = strlen(name);

	snprintf(name + length, sizeof(name) - length, "%s", text);
}

static void repeat(const char *text, size_t count)
{
	for (char *end = name + strlen(name); count--;)
		end = stpcpy(end, text);
}

/* Sets the name to the start, then `opening` and `closing` so many times around the middle. */
static void nest(const char *start, const char *opening, const char *middle, const char *closing,
		 size_t count)
{
	name[0] = '\0';
	add(start);
	repeat(opening, count);
	add(middle);
	repeat(closing, count);
}

static void add_number(unsigned value, unsigned base, const char *digits)
{
	if (value >= base)
		add_number(value / base, base, digits);
	add((char[]){ digits[value % base], 0 });
}

static void other_names_stay(void)
{
	CHECK_STR(shown("main"), "main");
	CHECK_STR(shown("_Z"), "_Z");
	CHECK_STR(shown("_Run"), "_Run");
	CHECK_STR(shown("_ZN3cut"), "_ZN3cut");
}

static void ocaml_has_dots_in_every_release(void)
{
	CHECK_STR(shown("camlStdlib__List__map_236"), "Stdlib.List.map_236");
	CHECK_STR(shown("camlStdlib__List.map_236"), "Stdlib.List.map_236");
	CHECK_STR(shown("camlStdlib__List$add_236"), "Stdlib.List.add_236");
	CHECK_STR(shown("camlA__$3e$3e$3d_12"), "A.>>=_12");
	CHECK_STR(shown("camlA$$$3e$$3d_12"), "A.>=_12");
	CHECK_STR(shown("camlA.b__c$27_1_5_code"), "A.b__c'_1_5_code");
	CHECK_STR(shown("camlA.entry"), "A.entry");
	CHECK_STR(shown("camlet"), "camlet");
	CHECK_STR(shown("camlTable_2"), "camlTable_2");
	CHECK_STR(shown("caml_apply2"), "caml_apply2");
}

static void go_has_no_abi(void)
{
	CHECK_STR(shown("runtime.goexit.abi0"), "runtime.goexit");
	CHECK_STR(shown("internal/abi.abi0.f"), "internal/abi.abi0.f");
}

#ifdef HAVE_LIBIBERTY
static const char *as_ada(const char *mangled)
{
	static char text[UWC_MAX_DEMANGLED];

	return uwc_demangle_ada(mangled, strlen(mangled), text) ? text : mangled;
}

static const char *as_overload(const char *mangled)
{
	static char text[UWC_MAX_DEMANGLED];

	return uwc_demangle_overload(mangled, strlen(mangled), text) ? text : mangled;
}

static void other_schemes(void)
{
	CHECK_STR(shown("_D3std4zlib5crc32FkAxvZk.part.0"), "std.zlib.crc32");
	CHECK_STR(shown("_D3std3xml3Tag13toStartStringMxFNfZAya"), "std.xml.Tag.toStartString");
	CHECK_STR(shown("_D4core8internal3utf6toUTF8FNaNbNfNkMAyaZQe"), "core.internal.utf.toUTF8");
	CHECK_STR(shown("_DTi16_D1a1B1fMFZv"), "thunk to a.B.f");
	CHECK_STR(shown("_Dmain"), "D main");
	CHECK_STR(shown("_ZN4java4lang6String6charAtEJwi"), "java.lang.String.charAt");
	CHECK_STR(shown("pkg__proc"), "pkg__proc");
	CHECK_STR(as_ada("pkg__proc__2.isra.0"), "pkg.proc");
	CHECK_STR(as_ada("pkg__Oadd"), "pkg.\"+\"");
	CHECK_STR(as_ada("pkg__tSR__2"), "pkg.t'Read");
	CHECK_STR(as_ada("aSO__aSO__aSO__aSO__aSO"), "aSO__aSO__aSO__aSO__aSO");
}

static void overloads_differ(void)
{
	CHECK_STR(as_overload("_ZNK3BoxIiE4areaEPKc.cold"), "Box<int>::area(char const*) const");
	CHECK_STR(as_overload("_D3std4zlib5crc32FkAxvZk"), "std.zlib.crc32(uint, const(void)[])");
	CHECK_STR(as_overload("pkg__proc__2"), "pkg.proc#2");
}

/* Each has what a guard looks for, but in an identifier or a hash, or harmlessly. */
static void guards_spare_real_names(void)
{
	CHECK_STR(shown("_RNvCs1xDGV85I1S7_4cart9CFGraph_1"), "cart::CFGraph_1");
	nest("_Z4recvI", "5aT_Ib", "E", "", 12);
	CHECK(!strncmp(shown(name), "recv<aT_Ib, aT_Ib", 17));
	nest("_ZN1aIJ1b", "S0_", "EE4stopE", "", 60);
	add("v");
	CHECK(strstr(shown(name), ", b>::stop"));
}

static void cxx_has_no_parameters(void)
{
	CHECK_STR(shown("_ZN4llvm5Value7setNameERKNS_5TwineE"), "llvm::Value::setName");
	CHECK_STR(shown("_ZNK3BoxIiE4areaEv.cold"), "Box<int>::area");
	CHECK_STR(shown("_ZN12_GLOBAL__N_14workEv"), "(anonymous namespace)::work");
}

static void long_parameters_do_not_matter(void)
{
	name[0] = '\0';
	add("_ZN2ns4workE");
	for (int i = 0; i < 3000; i++)
		add("3Box");
	CHECK_STR(shown(name), "ns::work");
}

static void rust_has_no_hash(void)
{
	CHECK_STR(shown("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
	CHECK_STR(shown("_ZN4cart14Wheel$LT$T$GT$4turn17h0123456789abcdefE.llvm.123"),
		  "cart::Wheel<T>::turn");
	CHECK_STR(shown("_RNvNtCs1234_7mycrate3foo3bar.llvm.9"), "mycrate::foo::bar");
}

static void long_names_are_demangled(void)
{
	nest("_ZN1aI", "3BoxI", "i", "E", 300);
	add("E1fEv");
	CHECK(strlen(shown(name)) == strlen("a<int >::f") + 300 * strlen("Box< >") - 1);
	nest("_ZN1aI", "3BoxI", "i", "E", 1000);
	add("E1fEv");
	CHECK_STR(shown(name), "a<...>::f");
	nest("_RINvC1a1f", "NtC1a9Something", "E", "", 1000);
	CHECK(!strncmp(shown(name), "a::f::<a::Something, a::Something", 33));
	nest("_D", "5abcde", "1fFZv", "", 2000);
	CHECK(strlen(shown(name)) == 2000 * strlen("abcde.") + strlen("f"));
}
#endif

/* Each type is a template of the one before, twice. */
static void add_doubling_types(unsigned first)
{
	for (unsigned i = 0; i < 70; i++) {
		add("S0_I");
		for (int twice = 0; twice < 2; twice++) {
			add("S");
			add_number(first + i, 36, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ");
			add("_");
		}
		add("E");
	}
}

static void exponential_cxx_stays_mangled(void)
{
	name[0] = '\0';
	add("_Z1fI1AIiE");
	add_doubling_types(1);
	add("Evv");
	CHECK(shown(name) == name);

	name[0] = '\0';
	add("_Z1fIDp1AIS0_IiE");
	add_doubling_types(1);
	add("EEvv");
	CHECK(shown(name) == name);
}

static void exponential_rust_stays_mangled(void)
{
	size_t previous = strlen("INvC1a1f");

	name[0] = '\0';
	add("_RINvC1a1fThhE");
	for (int i = 0; i < 100; i++) {
		size_t here = strlen(name) - strlen("_R");

		add("T");
		for (int twice = 0; twice < 2; twice++) {
			add("B");
			add_number(
				previous - 1, 62,
				"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
			add("_");
		}
		add("E");
		previous = here;
	}
	add("E");
	CHECK(shown(name) == name);
	CHECK_STR(shown("_RNvC1a1fINvC1a1gFGzzzzzzzzzz_EuE"), "_RNvC1a1fINvC1a1gFGzzzzzzzzzz_EuE");
}

static void deep_names_stay_mangled(void)
{
	static const char *const prefixes[][2] = { { "_Z1fI", "P" }, { "_RINvC1a1f", "R" } };

	for (size_t i = 0; i < 2; i++) {
		name[0] = '\0';
		add(prefixes[i][0]);
		for (int depth = 0; depth < 7000; depth++)
			add(prefixes[i][1]);
		add("hE");
		CHECK(shown(name) == name);
	}
}

static void costly_parses_stay_mangled(void)
{
	nest("_ZN1acv", "T_I", "i", "E", 60);
	add("Ev");
	CHECK(shown(name) == name);
	nest("_D1aF", "S1aF", "", "", 60);
	CHECK(shown(name) == name);
	nest("_D1aFHiiHQeQg", "HQgQi", "Zv", "", 60);
	CHECK(shown(name) == name);
}

/* Returns where the thread's use of its stack begins. */
static void *nest_in_every_way(void *unused)
{
	static const char *const ways[][4] = {
		{ "_Z1fI", "P", "iE", "" },	 { "_Z1fI", "1aI", "i", "E" },
		{ "_Z1fI", "F", "i", "vE" },	 { "_Z1fI", "J", "i", "E" },
		{ "_Z", "Z1a", "v", "E1b" },	 { "_Z1fIX", "ng", "Li1EEE", "" },
		{ "_ZZ1fIiEv", "RT_", "", "" },	 { "_ZZ1fIiEv", "RT_S_IiE", "E1g", "" },
		{ "_RINvC1a1f", "R", "hE", "" }, { "_R", "Nv", "C1a", "1b" },
		{ "_D1aF", "F", "Zv", "Zv" },	 { "_D1a", "__T1aS", "1a", "Z" },
	};

	for (size_t way = 0; way < sizeof(ways) / sizeof(ways[0]); way++) {
		for (size_t depth = 30; depth < 10000; depth += depth / 4) {
			nest(ways[way][0], ways[way][1], ways[way][2], ways[way][3], depth);
			shown(name);
		}
	}
	(void)unused;
	return __builtin_frame_address(0);
}

/* The header asks for 512 KiB, of which the callers of the demangler need some. */
static void any_name_fits_a_small_stack(void)
{
	static _Alignas(4096) char stack[2 << 20];
	const char *lowest = memset(stack, 'x', sizeof(stack));
	pthread_attr_t attributes;
	pthread_t thread;
	void *top = NULL;

	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stack, sizeof(stack));
	REQUIRE(!pthread_create(&thread, &attributes, nest_in_every_way, NULL) &&
		!pthread_join(thread, &top));
	pthread_attr_destroy(&attributes);
	while (*lowest == 'x')
		lowest++;
	CHECK((const char *)top - lowest < 320 << 10);
}

int main(void)
{
	RUN(other_names_stay);
	RUN(ocaml_has_dots_in_every_release);
	RUN(go_has_no_abi);
#ifdef HAVE_LIBIBERTY
	RUN(cxx_has_no_parameters);
	RUN(long_parameters_do_not_matter);
	RUN(rust_has_no_hash);
	RUN(other_schemes);
	RUN(overloads_differ);
	RUN(guards_spare_real_names);
	RUN(long_names_are_demangled);
#endif
	RUN(exponential_cxx_stays_mangled);
	RUN(exponential_rust_stays_mangled);
	RUN(deep_names_stay_mangled);
	RUN(costly_parses_stay_mangled);
	RUN(any_name_fits_a_small_stack);
	return check_done();
}
