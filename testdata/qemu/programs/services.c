// SPDX-License-Identifier: MIT
// The larger parts of the C library, whose functions are long and full of switches, for stepping.
#include <arpa/inet.h>
#include <complex.h>
#include <fnmatch.h>
#include <glob.h>
#include <iconv.h>
#include <locale.h>
#include <math.h>
#include <regex.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <wchar.h>

static volatile double one = 1;
static volatile long sink;

static void match(void)
{
	regmatch_t groups[4];
	regex_t pattern;
	glob_t found;

	if (regcomp(&pattern, "^([a-z]+|[[:digit:]]{2,3})-(x*)\\1.?$", REG_EXTENDED | REG_ICASE))
		abort();
	sink += regexec(&pattern, "Abc-xxAbc!", 4, groups, 0);
	regfree(&pattern);
	sink += fnmatch("*[a-f]?\\.[!x]*", "some beta.txt", FNM_PERIOD);
	if (glob("/de[uv]/nu*", GLOB_MARK, NULL, &found) == 0)
		globfree(&found);
}

static void convert(void)
{
	iconv_t converter = iconv_open("UCS-4", "UTF-8");
	char text[128] = "caf\xc3\xa9";
	char *from = text;
	char *to = text + 64;
	size_t sizes[] = { 5, 64 };
	wchar_t wide[64];
	struct in6_addr address;

	sink += iconv(converter, &from, &sizes[0], &to, &sizes[1]) + iconv_close(converter);
	sink += swprintf(wide, 64, L"%2$*1$s %3$#o %4$Lg %5$a", 9, "abc", 8, 1e30L * one, one);
	sink += (long)wcstold(L"1.5e-7", NULL) + inet_pton(AF_INET6, "1:2::ffff:1.2.3.4", &address);
	sink += inet_ntop(AF_INET6, &address, text, sizeof(text)) != NULL;
}

static void use_streams(void)
{
	time_t when = 1000000000;
	struct tm parts = *localtime(&when);
	char line[200];
	char word[8];
	char *text;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	sink += strftime(line, sizeof(line), "%c %U %Ey %j %z %G", &parts) + mktime(&parts);
	sink += fprintf(stream, "%s %e\n", line, one / 3) + fseek(stream, 0, SEEK_END);
	sink += fclose(stream);
	stream = fmemopen(text, size, "r");
	sink += fscanf(stream, "%7[A-Za-z] %*s %*i %*f", word) + !fgets(line, sizeof(line), stream);
	sink += fclose(stream);
	free(text);
}

static int compare(const void *left, const void *right)
{
	return strcoll(left, right);
}

static void keep_tree(void)
{
	static const char keys[] = "the quick brown fox";
	void *root = NULL;

	for (const char *key = keys; *key; key++)
		sink += tsearch(key, &root, compare) != NULL;
	for (const char *key = keys; *key; key++)
		sink += tdelete(key, &root, compare) != NULL;
}

int main(void)
{
	sink += setlocale(LC_ALL, "C.UTF-8") != NULL;
	match();
	convert();
	use_streams();
	keep_tree();
	sink += (long)(tgamma(4.5 * one) + jn(3, one) + tan(1e22 * one) +
		       (double)powl(one / 3, 0.3L) + creal(casinh(one + 2 * I)) + erfc(one));
	return 0;
}
