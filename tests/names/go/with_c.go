// SPDX-License-Identifier: MIT
// Puts C functions beside those of program.go.
package main

/*
static __attribute__((noinline)) int c_hidden(int n) { return n * n + 7; }
int c_visible(int n) { return c_hidden(n) + c_hidden(n + 1); }
*/
import "C"

func init() { sink += int(C.c_visible(C.int(sink))) }
