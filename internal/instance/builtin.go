package instance

import (
	_ "embed"
	"fmt"
	"sync"
)

// BuiltinRegion is the region whose prices the built-in catalog has.
const BuiltinRegion = "us-east-1"

//go:embed builtin.csv
var builtinCSV string

var builtin = sync.OnceValue(func() []Type {
	types, err := parseCatalog(builtinCSV, nil)
	if err != nil {
		panic(fmt.Sprintf("the built-in catalog is broken: %v", err))
	}
	return withScores(types)
})

// Builtin returns the catalog that is compiled in, sorted by name. Callers share it and must not change it.
func Builtin() []Type { return builtin() }
