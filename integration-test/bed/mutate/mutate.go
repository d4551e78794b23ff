// Package mutate gives a fuzz target a short run that is the same every time.
//
// Plain `go test` tries only a target's seeds, and `go test -fuzz` cannot be seeded. So Add makes
// seeds of its own, by damaging the given ones with a generator whose seed is fixed.
package mutate

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
)

// tokens mean something to one parser or another.
var tokens = []string{
	"\x00", "\xff", "\x80", "\uFEFF", "\u00A0", "“", "\r\n", "\n", "\t", " ", `"`, "'", `\`, "/", "..", "../", "%2e", "%", "$", "#", "?", "@",
	":", ",", "=", "{", "}", "[", "]", "<", ">", "&a ", "*a", "! ", "- ", "~", "null", "0", "-1", "1e999", "99999999999999999999",
}

// Add gives a target that takes one []byte its seeds, and count mutations of them.
func Add[Seed ~string | ~[]byte](f *testing.F, count int, seeds ...Seed) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	if guided := flag.Lookup("test.fuzz"); guided != nil && guided.Value.String() != "" {
		return // it makes its own mutations, and would spend its time on measuring these first
	}
	for i := range count {
		data := slices.Clone([]byte(seeds[i%len(seeds)]))
		for range 1 + random.IntN(3) {
			data = change(random, data, []byte(seeds[random.IntN(len(seeds))]))
		}
		f.Add(data)
	}
}

// change makes one small edit, which may take a piece of another seed.
func change(random *rand.Rand, data, other []byte) []byte {
	span := func(of []byte) (from, to int) {
		from = random.IntN(len(of) + 1)
		return from, min(from+1+random.IntN(1<<random.IntN(6)), len(of))
	}
	from, to := span(data)
	switch edit := random.IntN(12); {
	case edit < 3 && from < to: // lengths and offsets stay true
		data[from] ^= 1 << random.IntN(8)
		return data
	case edit < 5:
		return slices.Delete(data, from, to)
	case edit < 6:
		return slices.Insert(data, from, slices.Clone(data[from:to])...)
	case edit < 7:
		return data[:from]
	case edit < 9:
		start, end := span(other)
		return slices.Replace(data, from, to, other[start:end]...)
	}
	return slices.Insert(data, from, []byte(tokens[random.IntN(len(tokens))])...)
}
