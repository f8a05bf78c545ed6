// SPDX-License-Identifier: MIT
// Nested inlining across files, generics, closures, a local type, and the wrappers of methods.
package main

import "runtime"

var sink int
var boxed any

type counter struct{ total int }

func (c counter) scaled(n int) int { return c.total * twice(n) }

type scaler interface{ scaled(int) int }

func twice(n int) int {
	sink++
	return 2*n + elsewhere(n)
}

//go:noinline
func sum[T int | float64](items []T) (total T) {
	for _, item := range items {
		total += item * T(twice(sink))
	}
	return total
}

//go:noinline
func apply(s scaler, f func(int) int) int { return f(s.scaled(sink)) }

// The functions that compare a local type have a middle dot in their names.
func isSame() bool {
	type local struct {
		name  string
		ratio float64
	}
	boxed = local{"a", float64(sink)}
	return boxed == local{}
}

func Run() {
	if isSame() {
		return
	}
	step := sum([]int{1, 2, 3})
	sink += apply(&counter{step}, func(n int) int { return twice(n) + step })
	sink += int(sum([]float64{0.5}))
}

//go:noinline
func spin() {
	for i := 0; i < 30000000; i++ {
		sink += twice(i)
	}
}

// Spends its time on the runtime's own stack.
func trace() {
	var pcs [16]uintptr
	for i := 0; i < 150000; i++ {
		sink += runtime.Callers(0, pcs[:])
	}
}

func main() {
	Run()
	spin()
	trace()
}

//line /elsewhere/other.go:100
func elsewhere(n int) int {
	sink ^= n
	return sink >> 3
}
