// Package recipes tests the code of the manual's recipes, which quote the files named *_example_test.go.
// It is a module of its own, so that users of Ringfence inherit none of the frameworks that it imports.
package recipes
